"""Connect's unary protocol, through the same dispatch as gRPC."""

import asyncio
import base64
import gzip
import json
import subprocess
import threading

import pytest
from google.rpc import error_details_pb2

from stoprule.client import Client, Continuous, Metric, Ratio
from stoprule.server.api import load
from stoprule.server.http.connect import BINARY
from stoprule.v1 import planner_pb2, pulls_pb2, service_pb2
from tests.server.http.calling import post
from tests.support.embedded import SETTINGS, Clock, serving, soon
from tests.support.scraping import scrape
from tests.support.servers import ServerProcess


def field_of(reply):
    """The field at fault, which must be the same in both forms of the detail."""
    [detail] = (detail for detail in reply.body["details"] if detail["type"] == "google.rpc.BadRequest")
    [violation] = error_details_pb2.BadRequest.FromString(base64.b64decode(detail["value"] + "==")).field_violations
    assert detail["debug"]["fieldViolations"][0]["field"] == violation.field
    return violation.field


async def test_a_request_id_counts_once_across_encodings_and_calls_are_in_the_metrics(api):
    experiment = await api.admin.create("one", **SETTINGS)
    first = await post(api, "Next", {"name": "one", "request_id": "r"}, "report")
    request = pulls_pb2.NextRequest(name="one", request_id="r").SerializeToString()
    again = await post(api, "Next", request, "report", {"Content-Type": BINARY, "Connect-Protocol-Version": "1"})
    pull_id = first.body["assigned"]["pullId"]
    assert (again.headers["Content-Type"], first.headers["Content-Type"]) == (BINARY, "application/json")
    assert str(pulls_pb2.NextResponse.FromString(again.body).assigned.pull_id) == pull_id
    assert (await post(api, "Report", {"name": "one", "pullId": pull_id, "reward": 0})).body == {
        "fate": "FATE_ACCEPTED"
    }
    assert await experiment.report(int(pull_id), 0) == "duplicate"
    assert (await experiment.status()).pulls == 1
    await post(api, "Next", {}, None)
    series = await scrape(api, headers={"Authorization": "Bearer token-for-tests-read"})
    counts = series.by("grpc_code", "grpc_server_handled_total", grpc_method="Next")
    assert {code: count for code, count in counts.items() if count} == {"OK": 2, "Unauthenticated": 1}


async def test_every_unary_method_is_served_and_guarded(api):
    for service in (
        *service_pb2.DESCRIPTOR.services_by_name.values(),
        *planner_pb2.DESCRIPTOR.services_by_name.values(),
    ):
        for method in service.methods:
            path = f"/{service.full_name}/{method.name}"
            assert (await post(api, path, {}, None)).body["code"] == "unauthenticated"
            assert (await post(api, path, {"pageSize": -1})).status in (
                (501,) if method.server_streaming else (400, 404)
            )


@pytest.mark.parametrize(
    ("method", "body", "field"),
    [
        ("Report", {"name": "one", "unit": "ann", "reward": 7}, "reward"),
        ("Report", {"name": "one", "pullId": "seven", "reward": 1}, "pull_id"),
        ("Next", {"name": "one", "unit": 42}, "unit"),
        ("Next", {"name": "one", "unti": "ann"}, "request"),
        ("CreateExperiment", {"settings": {"goal": {"bestArm": {"tolerence": 1}}}}, "settings.goal.best_arm"),
        ("CreateExperiment", {"settings": {"delta": "\ud800"}}, "settings.delta"),
        ("ReportBatch", {"name": "one", "rewards": [0] * 20_000 + ["many"]}, "rewards"),
        *(("Next", body, "request") for body in (b"", b"[]", b"{", b'{"\xff": 1}', b'{"a":' * 5_000)),
    ],
    ids=lambda value: ascii(value)[:40],
)
async def test_bad_input_names_its_field(api, method, body, field):
    await (await api.admin.create("one", **SETTINGS)).next("ann")
    reply = await post(api, method, body)
    assert (reply.status, reply.body["code"], field_of(reply)) == (400, "invalid_argument", field)


UNSERVED = "unimplemented", "UNIMPLEMENTED"


async def test_failures_keep_their_code_and_reason(api):
    async def failure(*arguments, **options):
        reply = await post(api, *arguments, **options)
        return reply.status, reply.body["code"], *(detail["debug"]["reason"] for detail in reply.body["details"][:1])

    experiment = await api.admin.create("one", **SETTINGS)
    pull, one = await experiment.next(), {"name": "one"}
    await experiment.report(pull.id, 1)
    assert await failure("Report", one | {"pullId": pull.id, "reward": 0}) == (409, "already_exists", "CONFLICT")
    assert await failure("Next", {"name": "two"}) == (404, "not_found", "NOT_FOUND")
    assert await failure("PruneExperiment", one) == (400, "failed_precondition", "FAILED_PRECONDITION")
    for who in ("read", "shop"):
        assert await failure("Next", one, who) == (403, "permission_denied", "PERMISSION_DENIED")
    assert await failure("Nest", one) == (404, *UNSERVED)
    assert await failure("Next", one, method="GET") == (405, *UNSERVED)
    assert await failure("Next", one, headers={"Content-Type": "text/plain"}) == (415, *UNSERVED)
    for encoding in ("br", "zstd", "deflate", "snappy"):
        assert await failure("Next", one, headers={"Content-Encoding": encoding}) == (501, *UNSERVED)
    for header in ("Connect-Protocol-Version", "Connect-Timeout-Ms"):
        assert field_of(await post(api, "Next", one, headers={header: "-2"})) == header
    assert (await experiment.status()).pulls == 1


async def test_a_large_batch_goes_through_json_and_gzip(api):
    await api.admin.create("one", **SETTINGS)
    ids = (await post(api, "NextBatch", {"name": "one", "count": 3_000})).body["pullIds"]
    body = gzip.compress(str({"name": "one", "pullIds": ids, "rewards": [0] * 3_000}).replace("'", '"').encode())
    reply = await post(api, "ReportBatch", body, headers={"Content-Encoding": "gzip"})
    assert reply.body == {"fates": ["FATE_ACCEPTED"] * 3_000}


async def test_large_json_is_not_parsed_without_the_scope_or_past_the_limit(api, monkeypatch):
    monkeypatch.setattr(load, "MAX_BYTES_IN_PROGRESS", 50_000)
    sent = [("read", 30_000), ("report", 60_000), ("report", 30_000), ("report", 30_000)]
    assert [(await post(api, "ReportBatch", b" " * size, who)).status for who, size in sent] == [403, 429, 400, 400]


async def test_calls_share_the_limit_with_grpc_and_keep_to_their_deadline(tmp_path):
    clock, running, one = Clock(), threading.Event(), {"name": "one", "requestId": "r"}
    running.set()
    async with serving(tmp_path / "s.db", lambda: running.wait(60) and clock(), http_api=True, max_calls=1) as server:
        experiment = await server.client.create("one", **SETTINGS)
        running.clear()  # The writer asks the time for every call, so this holds it up.
        try:
            late = await post(server, "Next", one, headers={"Connect-Timeout-Ms": "20"})
            calls = [asyncio.create_task(experiment.status()) for _ in range(2)]
            await soon(lambda: any(call.done() for call in calls))
            refused = await post(server, "Next", one)
        finally:
            running.set()
        await asyncio.gather(*calls, return_exceptions=True)
        assert (late.status, late.body["code"]) == (504, "deadline_exceeded")
        assert (refused.status, refused.body["code"]) == (429, "resource_exhausted")
        assert (await post(server, "Next", one)).status == 200
        assert (await experiment.status()).pulls == 1


async def test_it_is_off_unless_asked_for(tmp_path):
    async with serving(tmp_path / "store.db") as server:
        experiment = await server.client.create("one", **SETTINGS)
        for path in ("Next", "/ofrep/v1/evaluate/flags/one"):
            reply = await post(server, path, {"name": "one", "context": {"targetingKey": "ann"}})
            assert (reply.status, "--http-api" in str(reply.body)) == (404, True)
        assert (await experiment.status()).pulls == 0


@pytest.mark.faults
async def test_a_body_that_is_not_the_gzip_it_claims_is_refused_and_is_no_crash(tmp_path):
    with ServerProcess(tmp_path, "--http-api") as server:
        assert field_of(await post(server, "Next", b"plain text", headers={"Content-Encoding": "gzip"})) == "request"
        assert (await post(server, "ListExperiments", {})).status == 200
        assert not server.crashes()


def test_curl_reads_pulls_and_lists_an_experiment_on_a_ratio(tmp_path):
    terms = {"revenue": Metric(Continuous()), "sessions": Metric(Continuous())}
    with ServerProcess(tmp_path, "--http-api") as server, Client(server.address) as client:
        client.create("rate", **SETTINGS | {"reward": Ratio("revenue", "sessions")}, metrics=terms)

        def curl(method, **request):
            url = f"http://{server.http_address}/stoprule.v1.ExperimentService/{method}"
            command = ["curl", "-sS", "--noproxy", "*", "-H", "Content-Type: application/json", url]
            return json.loads(subprocess.check_output([*command, "-d", json.dumps(request)]))

        ratio = {"ratio": {"numerator": "revenue", "denominator": "sessions"}}
        assert curl("GetExperiment", name="rate")["experiment"]["settings"]["reward"] == ratio
        assert curl("Next", name="rate")["assigned"]["isNew"]
        assert [listed["name"] for listed in curl("ListExperiments")["experiments"]] == ["rate"]
        assert curl("ExportExperiment", name="rate")["record"]["settings"]["reward"] == ratio
