"""Starting, observing and stopping the server."""

import os

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from prometheus_client.parser import text_string_to_metric_families

from tests.server.driving import create, refusal
from tests.support.servers import eventually, stoprule

SERVICE = "stoprule.v1.ExperimentService"

pytestmark = pytest.mark.faults


def metric(server, series, **labels):
    return sum(
        sample.value
        for family in text_string_to_metric_families(server.get("/metrics"))
        for sample in family.samples
        if sample.name == series and labels.items() <= sample.labels.items()
    )


def test_sigterm_stops_it_cleanly_and_tells_watchers_to_reconnect(own_server, name):
    experiment = create(own_server, name)
    experiment.report(experiment.next().id, 1)
    stream = experiment.call("Watch")
    eventually(lambda: metric(own_server, "grpc_server_started_total", grpc_method="Watch"))
    assert own_server.stop() == 0
    assert "stopping" in refusal("UNAVAILABLE", next, stream).details()
    assert own_server.logs()[-1]["event"] == "stopped"
    own_server.start()
    assert experiment.status().observations == 1


@pytest.mark.parametrize(
    ("taken", "complaint"),
    [("db", "another server is using"), ("listen", "listen: cannot listen"), ("http", "http: cannot listen")],
)
def test_a_second_server_refuses_the_file_and_the_ports_of_the_first(
    server, server_file, tmp_path, name, taken, complaint
):
    flags = {"db": tmp_path / "second.db", "listen": "127.0.0.1:0", "http": "127.0.0.1:0"}
    flags[taken] = {"db": server_file, "listen": server.address, "http": server.http_address}[taken]
    second = stoprule("serve", env=os.environ | {f"STOPRULE_{flag.upper()}": str(flags[flag]) for flag in flags})
    assert second.returncode == 1
    assert complaint in second.stderr
    assert "Traceback" not in second.stderr
    assert create(server, name).next().id


@pytest.mark.parametrize("service", ["", SERVICE])
def test_it_says_that_it_is_healthy(server, service):
    reply = health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest(service=service))
    assert reply.status == reply.SERVING
    assert server.get("/healthz") == "ok\n"


def test_reflection_describes_the_service(server):
    descriptors = ProtoReflectionDescriptorDatabase(server.channel)
    assert SERVICE in descriptors.get_services()
    [service] = descriptors.FindFileContainingSymbol(SERVICE).service
    assert {"Next", "Report", "Watch"} < {method.name for method in service.method}


def test_metrics_count_pulls_rewards_results_and_calls(server, name):
    def counts():
        return [
            metric(server, "stoprule_pulls_total"),
            metric(server, "stoprule_rewards_total", fate="accepted"),
            metric(server, "stoprule_results_total", outcome="inconclusive"),
            metric(server, "grpc_server_handled_total", grpc_method="Report", grpc_code="InvalidArgument"),
        ]

    before, experiment = counts(), create(server, name, max_pulls=3)
    ids = experiment.next_batch(3).ids
    refusal("INVALID_ARGUMENT", experiment.report, ids[0], 2)
    experiment.report_batch(ids, [1, 1, 1])
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [3, 3, 1, 1]


def test_logs_are_json_and_keep_the_users_text_as_text(server, name):
    arm = 'é"\n{"event": "forged"}'
    experiment = create(server, name, arms=("a", arm))
    experiment.finish(lambda arms: [each == arm for each in arms])
    experiment.delete()

    def lines():
        return [line for line in server.logs() if line.get("experiment") == name]

    eventually(lambda: len(lines()) == 3)
    assert [line["event"] for line in lines()] == ["experiment created", "experiment finished", "experiment deleted"]
    assert lines()[1].items() >= {"level": "info", "outcome": "arm", "arm": arm}.items()
    assert all(line["timestamp"] for line in lines())
