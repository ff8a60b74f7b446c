PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
PROTOS := $(wildcard proto/stoprule/v1/*.proto)
GENERATED ?= proto
DATA ?= data
JOBS ?= 1
RELEASE = $(shell cat .ci/release)

.PHONY: bench audit speed demo test test-faults test-error-rates test-long test-lowest test-typescript lint install-check proto lock

demo: .venv/installed ## Run six experiments, from the question to the certificate
	$(BIN)/stoprule demo

test: .venv/with-test ## Run the quick tests
	$(BIN)/pytest -n auto --dist worksteal -m 'not faults'

test-faults: .venv/with-test .venv/gbstats ## Run the slow tests: faults, restarts and whole programs
	$(BIN)/pytest -n auto -m faults

test-error-rates: .venv/with-test ## Count wrong answers in enough runs to catch a doubled error rate nine times in ten
	$(BIN)/pytest -n auto --dist worksteal -m error_rate --power 0.9 --timeout 1200

test-long: .venv/with-test ## Kill the server 1,000 times, run its tests on PostgreSQL, and judge error rates with a power of 99%
	$(BIN)/pytest -rP tests/server/faults/test_crashes.py -k kill_9 --kills 500
	$(BIN)/pytest tests/server/metrics/test_series.py -k leave_no_series --churn 10000
	$(BIN)/pytest -n auto tests/server tests/client --postgres
	$(BIN)/pytest -n auto --dist worksteal -m error_rate --power 0.99 --timeout 2400

test-lowest: | $(BIN)/python ## Run the demo and a few tests on the lowest versions that pyproject.toml allows
	$(BIN)/pip install --quiet --constraint requirements.lock uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[openfeature,postgres,redis]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraint requirements.lock pytest pytest-asyncio pytest-timeout
	$(LOWEST)/bin/stoprule demo
	$(LOWEST)/bin/pytest tests/client/test_openfeature.py tests/client/local/test_redis.py \
	  tests/server/store/test_contract.py tests/release/test_upgrades.py

test-typescript: .venv/with-test ## Build, lint and test the TypeScript SDK, and run it from its package; needs Node 20
	cd client/typescript && npm ci --no-progress && npm run --silent build && npm run --silent lint
	$(BIN)/pytest tests/typescript

lint: .venv/with-lint ## Check style, types, imports and the API, and that the API keeps all of the release's
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint proto
	git archive $(RELEASE):proto | $(BIN)/buf breaking proto --against '-#format=tar'
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(MAKE) -s proto GENERATED="$$fresh" && \
	  diff -r -x '*.proto' -x __init__.py -x __pycache__ -x py.typed "$$fresh/stoprule/v1" proto/stoprule/v1 || \
	  { echo "The generated code is stale: run 'make proto'."; exit 1; }

bench: .venv/gbstats ## Measure pulls against bounds, papers and peers; DATA is the folder of published data
	$(BIN)/python -m benchmarks.bench --data "$(DATA)" --jobs $(JOBS) $(ARGS)

audit: .venv/with-bench ## Count wrong answers on the hardest instances
	$(BIN)/python -m benchmarks.audit --jobs $(JOBS) $(ARGS)

speed: .venv/with-test .venv/with-bench ## Measure the server against Optuna and a no-op server, and at scale
	$(BIN)/python -m benchmarks.speed $(ARGS)

install-check: ## Install both distributions of the last commit from a wheel and from a git URL, and run them
	PYTHON="$(PYTHON)" .ci/install-check

proto: .venv/with-lint ## Generate code from the .proto files
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto --python_out=$(GENERATED) \
	  --mypy_out=quiet:$(GENERATED) $(PROTOS)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto --grpc_python_out=$(GENERATED) \
	  --mypy_grpc_out=quiet:$(GENERATED) proto/stoprule/v1/service.proto proto/stoprule/v1/planner.proto

lock: ## Pin the versions that are installed now
	$(BIN)/pip freeze --exclude-editable > requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements.lock --editable .
	@touch $@

# gbstats asks for numpy 1 and pandas, but the part that the benchmark uses needs neither.
.venv/gbstats: pyproject.toml requirements.lock | .venv/with-bench
	$(BIN)/pip install --quiet --no-deps --constraint requirements.lock gbstats
	@touch $@

.venv/with-%: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[$*]'
	@touch $@
