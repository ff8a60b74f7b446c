"""Replies from a server of a later release."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from stoprule.client import Client, Guarantee, InvalidArgumentError, Outcome, WaitReason
from stoprule.v1 import experiment_pb2, pulls_pb2, service_pb2, service_pb2_grpc
from stoprule.wire.codecs.pulls_codec import pull_from_proto
from stoprule.wire.codecs.result_codec import result_from_proto
from stoprule.wire.codecs.settings_codec import settings_from_proto, settings_from_reply
from stoprule.wire.codecs.status_codec import status_from_proto, status_to_proto
from tests.cli.running import Cli
from tests.server.driving import creation

MESSAGE_999 = b"\xba\x3e\x00"
RESULT = {"outcome": 9, "arm": "b", "certificate": {"claim": "Something new holds.", "guarantee": 8}}
USUAL = {"arms": ["a", "b"], "goal": {"best_arm": {}}, "reward": {"binary": {}}}


def later(**settings):
    arms = [{"arm": arm, "count": 7, "mean": {"value": 0.25}, "lift": {"value": 0.5}} for arm in "abc"]
    return experiment_pb2.Experiment(name="later", settings=USUAL | settings, state=7, result=RESULT, arms=arms)


def of_unknown_kinds():
    experiment = later(goal={}, reward={}, combine=6, missing_rule=5)
    experiment.settings.goal.MergeFromString(MESSAGE_999)
    experiment.settings.reward.MergeFromString(MESSAGE_999)
    return experiment


class LaterServer(service_pb2_grpc.ExperimentServiceServicer):
    experiment = of_unknown_kinds()

    def GetExperiment(self, request, context):
        return service_pb2.GetExperimentResponse(experiment=self.experiment)

    def ListExperiments(self, request, context):
        return service_pb2.ListExperimentsResponse(experiments=[self.experiment])

    def Next(self, request, context):
        return pulls_pb2.NextResponse(arm="b", result=RESULT)

    def Watch(self, request, context):
        yield service_pb2.WatchResponse(name="later", result=RESULT, resume_token="1")


@pytest.fixture
def later_server():
    server, servicer = grpc.server(ThreadPoolExecutor(1)), LaterServer()
    service_pb2_grpc.add_ExperimentServiceServicer_to_server(servicer, server)
    servicer.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield servicer
    server.stop(None).wait()


def test_an_unknown_reason_to_wait_still_leaves_an_arm_to_serve():
    pull = pull_from_proto(pulls_pb2.NextResponse(arm="a", wait=pulls_pb2.Wait(reason=99)))
    assert (pull.arm, pull.reason) == ("a", "unrecognized (99)")
    assert pull.reason not in list(WaitReason)


def test_the_sdk_reads_what_it_knows_and_substitutes_nothing(later_server):
    with Client(later_server.address) as client:
        experiment, [status] = client.experiment("later"), client.list()
        assert experiment.next().result == experiment.wait() == status.result
    assert status.result.certificate.claim == "Something new holds."
    assert status.result.outcome not in list(Outcome)
    assert status.result.certificate.guarantee not in list(Guarantee)
    assert f"{status.settings.goal} {status.settings.reward}" == "UnrecognizedGoal() UnrecognizedReward()"
    assert (status.settings.combine, status.settings.missing) == ("unrecognized (6)", "unrecognized (5)")
    assert status_from_proto(status_to_proto(pickle.loads(pickle.dumps(status)))) == status


def test_the_command_line_shows_what_it_knows(later_server):
    cli = Cli(later_server.address)
    assert "unrecognized (9)" in cli("list").stdout
    shown = cli("show later").stdout
    for text in ("upgrade", "Result: unrecognized (9)", "Something new holds.", "0.25"):
        assert text in shown
    assert cli.json("show later")["result"]["outcome"] == 9
    assert "Something new holds." in cli("watch later", code=1).stdout


@pytest.mark.parametrize(
    "settings",
    [
        {"goal": {"beats_control": {"control": "c"}}},
        {"goal": {"best_arm": {"tolerance": -1}}},
        {"reward": {"bounded": {"low": 1, "high": 1}}},
        {"reward": {}, "goal": {"above_threshold": {"threshold": 2}}},
        {"missing_value": 7},
        {"combine": 6},
        {"floors": {"c": 0.5}},
    ],
)
def test_settings_that_this_release_would_refuse_can_still_be_shown(later_server, settings):
    later_server.experiment = later(**settings)
    with pytest.raises(InvalidArgumentError):
        settings_from_proto(later_server.experiment.settings)
    assert "Something new holds." in Cli(later_server.address)("show later").stdout


def test_known_settings_read_the_same_with_and_without_checks():
    message = creation("any", labels={"team": "shop"}, max_pulls=9).settings
    assert settings_from_reply(message) == settings_from_proto(message)


def test_a_result_that_is_stored_or_audited_must_be_understood():
    with pytest.raises(InvalidArgumentError, match="outcome: 9 is not a value"):
        result_from_proto(later().result)
