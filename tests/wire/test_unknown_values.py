"""A reply that holds something unknown is an error that says to upgrade. It is never read as something else."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from stoprule.client import Client, InvalidArgumentError
from stoprule.v1 import experiment_pb2, service_pb2, service_pb2_grpc
from tests.cli.running import Cli

FIELD_999 = b"\xba\x3e\x00"
USUAL = {"arms": ["a", "b"], "goal": {"best_arm": {}}, "reward": {"binary": {}}}


def experiment(state="STATE_RUNNING", result=None, **settings):
    return experiment_pb2.Experiment(name="one", settings=USUAL | settings, state=state, result=result, create_time={})


def of_an_unknown_kind(field):
    message = experiment(**{field: {}})
    getattr(message.settings, field).MergeFromString(FIELD_999)
    return message


class Servicer(service_pb2_grpc.ExperimentServiceServicer):
    def GetExperiment(self, request, context):
        return service_pb2.GetExperimentResponse(experiment=self.experiment)


@pytest.fixture
def server():
    server, servicer = grpc.server(ThreadPoolExecutor(1)), Servicer()
    service_pb2_grpc.add_ExperimentServiceServicer_to_server(servicer, server)
    servicer.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield servicer
    server.stop(None).wait()


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("settings.goal", of_an_unknown_kind("goal")),
        ("settings.reward", of_an_unknown_kind("reward")),
        ("settings.guardrail", of_an_unknown_kind("guardrail")),
        ("settings.combine", experiment(combine=6)),
        ("state", experiment(state=7)),
        ("result.outcome", experiment(result={"outcome": 9, "certificate": {"guarantee": 1}})),
    ],
)
def test_the_sdk_and_the_command_line_say_to_upgrade(server, field, message):
    server.experiment = message
    with Client(server.address) as client, pytest.raises(InvalidArgumentError, match="upgrade stoprule") as caught:
        client.experiment("one")
    assert caught.value.field == field
    assert "upgrade stoprule" in Cli(server.address)("show one", code=1).stderr


def test_an_unknown_field_in_a_reply_is_passed_over(server):
    server.experiment = experiment()
    server.experiment.MergeFromString(FIELD_999)
    with Client(server.address) as client:
        assert client.experiment("one").status().settings.arms == ("a", "b")
