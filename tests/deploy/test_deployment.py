"""What can be checked of deploy/ and its page without a container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from stoprule.cli.main import app
from stoprule.server.app import GRACE_SECONDS, LIVENESS
from stoprule.server.config import Config, host_and_port
from tests.support.docs import listed

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
UNIT = (DEPLOY / "systemd" / "stoprule.service").read_text()
PAGE = (ROOT / "docs" / "operations.md").read_text()
COMMANDS = typer.main.get_command(app).commands
VARIABLES = {option.opts[0]: option.envvar for option in COMMANDS["serve"].params}
PORTS = {host_and_port("", address)[1] for address in (Config.listen, Config.http)}


def output(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    run = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=120, **options)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout


def test_every_flag_is_a_variable_and_is_in_the_manual():
    for flag, variable in VARIABLES.items():
        assert variable == "STOPRULE_" + flag.removeprefix("--").replace("-", "_").upper()
    assert listed("docs/operations.md") >= VARIABLES.keys()


def test_every_variable_and_flag_that_is_named_exists():
    options = [option for command in ("serve", "backup", "transfer") for option in COMMANDS[command].params]
    text = PAGE + "".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    assert set(re.findall(r"STOPRULE_[A-Z_]+", text)) <= {option.envvar for option in options}
    commands = re.findall(r"`--.*?`|stoprule (?:serve|backup|transfer)(?:.*\\\n)*.*", text)
    assert set(re.findall(r"--[a-z-]+", " ".join(commands))) <= {option.opts[0] for option in options}


def test_the_image_holds_every_package_listens_on_its_ports_and_is_not_root():
    copied = {name for line in re.findall(r"^COPY ([^-].*) \S+$", DOCKERFILE, re.M) for name in line.split()}
    assert all((ROOT / name).exists() for name in copied)
    assert {package.parent.name for package in ROOT.glob("[a-z]*/stoprule")} <= copied
    assert set(map(int, re.findall(r"=0\.0\.0\.0:(\d+)", DOCKERFILE))) == PORTS
    assert set(map(int, re.search(r"^EXPOSE (.*)", DOCKERFILE, re.M)[1].split())) == PORTS
    assert int(re.findall(r"^USER (\d+)", DOCKERFILE, re.M)[-1]) > 0


def test_compose_is_valid_and_publishes_only_on_loopback():
    passwords = os.environ | {"POSTGRES_PASSWORD": "p", "GRAFANA_PASSWORD": "g"}
    config = output("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json", env=passwords)
    services = json.loads(config)["services"]
    assert set(services) == {"stoprule", "postgres", "prometheus", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    server = services["stoprule"]
    assert {port["target"] for port in server["ports"]} == PORTS
    assert Path(server["build"]["context"], server["build"]["dockerfile"]).is_file()
    assert f"{Config.http}/healthz" in server["healthcheck"]["test"][-1]


def test_kustomize_builds_and_its_parts_fit_together():
    built = {
        part["kind"]: part["spec"] for part in yaml.safe_load_all(output("kubectl", "kustomize", DEPLOY / "kubernetes"))
    }
    template = built["Deployment"]["template"]
    [container] = template["spec"]["containers"]
    command, *arguments = container["args"]
    given = COMMANDS[command].make_context(command, arguments).params
    config = Config(listen=given["listen"], http=given["http"], tokens=given["tokens"])
    grpc, http = (host_and_port("", address)[1] for address in (config.listen, config.http))
    assert {port["name"]: port["containerPort"] for port in container["ports"]} == {"grpc": grpc, "http": http}
    assert {port["targetPort"] for port in built["Service"]["ports"]} == {"grpc", "http"}
    assert str(Path(config.tokens).parent) in [mount["mountPath"] for mount in container["volumeMounts"]]
    assert container["readinessProbe"]["grpc"] == {"port": grpc}
    assert (
        container["livenessProbe"]["grpc"] == container["startupProbe"]["grpc"] == {"port": grpc, "service": LIVENESS}
    )
    labels = template["metadata"]["labels"]
    assert built["Service"]["selector"] == built["PodDisruptionBudget"]["selector"]["matchLabels"] == labels
    assert built["PodDisruptionBudget"]["maxUnavailable"] < built["Deployment"]["replicas"]
    assert f"USER {template['spec']['securityContext']['runAsUser']}:" in DOCKERFILE
    assert template["spec"]["terminationGracePeriodSeconds"] > GRACE_SECONDS


def test_systemd_accepts_the_unit_with_its_optional_lines(tmp_path):
    unit = re.sub(r"^#(?=\w+=)", "", UNIT, flags=re.M).replace("/opt/stoprule/bin", str(Path(sys.executable).parent))
    (tmp_path / "stoprule.service").write_text(unit)
    assert output("systemd-analyze", "verify", "--recursive-errors=no", tmp_path / "stoprule.service") == ""
