"""Bad input gets the canonical code and names its field. Nothing changes, and nothing is logged as a crash."""

from dataclasses import replace
from math import inf, nan

import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from stoprule.policies.design.rewards import Binary, Bounded, Continuous, SubGaussian
from stoprule.v1 import service_pb2
from tests.server.driving import Driver, create, creation, refusal

SETTINGS = {"arms": ["a", "b"], "goal": {"best_arm": {}}, "reward": {"binary": {}}}


@pytest.fixture(autouse=True)
def no_crash(server):
    yield
    assert not server.crashes()


def assert_invalid(field, call, *arguments, **options):
    error = refusal("INVALID_ARGUMENT", call, *arguments, **options)
    info, bad_request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    packed_info, packed_request = rpc_status.from_call(error).details
    assert packed_info.Unpack(info)
    assert packed_request.Unpack(bad_request)
    assert (info.domain, info.reason) == ("stoprule", "INVALID_ARGUMENT")
    assert [violation.field for violation in bad_request.field_violations] == [field]
    assert error.details().startswith(f"{field}: ")


@pytest.mark.parametrize(
    ("field", "settings"),
    [
        *[("arms", {"arms": arms}) for arms in ([], ["a"], ["a", "a"], ["a", ""], ["a", "\0"], ["a", "b" * 257])],
        *[("delta", {"delta": delta}) for delta in (0, 1, -0.1, 1.5, nan, inf)],
        ("goal", {"goal": None}),
        ("goal.control", {"goal": {"beats_control": {"control": "c"}}}),
        ("goal.threshold", {"goal": {"above_threshold": {}}}),
        *[("goal.threshold", {"goal": {"above_threshold": {"threshold": value}}}) for value in (nan, 1.5)],
        ("goal.tolerance", {"goal": {"best_arm": {"tolerance": -1}}}),
        ("goal.margin", {"goal": {"beats_control": {"control": "a", "margin": inf}}}),
        ("goal.by", {"goal": {"no_worse_than": {"control": "a", "by": -1}}}),
        ("reward", {"reward": None}),
        ("reward.high", {"reward": {"bounded": {"low": 1, "high": 1}}}),
        ("reward.sigma", {"reward": {"sub_gaussian": {}}}),
        ("policy", {"policy": "oracle"}),
        ("weights", {"weights": {"a": 1, "b": 1}}),
        ("weights", {"policy": "fixed", "weights": {"a": 1, "b": 1, "c": 1}}),
        ("max_pulls", {"max_pulls": 0}),
        ("max_backlog", {"max_backlog": -1}),
        ("seed", {"seed": -1}),
        ("labels", {"labels": {"": "empty"}}),
    ],
)
def test_bad_settings_create_nothing(server, stub, name, field, settings):
    request = service_pb2.CreateExperimentRequest(name=name, settings=SETTINGS | settings)
    assert_invalid(field, stub.CreateExperiment, request)
    refusal("NOT_FOUND", Driver(server, name).status)


@pytest.mark.parametrize("bad_name", ["", "a\nb", "a\0", "a" * 257], ids=["empty", "line break", "nul", "long"])
def test_a_bad_name_is_refused(server, stub, bad_name):
    assert_invalid("name", stub.CreateExperiment, creation(bad_name))
    assert_invalid("name", Driver(server, bad_name).next)


@pytest.mark.parametrize(
    ("model", "out_of_range"),
    [(Binary(), [1.5, 0.5, -1]), (Bounded(0, 1), [1.5, -1e-9]), (SubGaussian(1), []), (Continuous(), [])],
    ids=repr,
)
def test_a_bad_reward_leaves_its_pull_pending(server, name, model, out_of_range):
    experiment = create(server, name, reward=model)
    pull, before = experiment.next(), experiment.status()
    rewards = [nan, inf, -inf, 1e308, *out_of_range]
    for reward in (None, *rewards):
        assert_invalid("reward", experiment.report, pull.id, reward)
    assert experiment.report_batch([pull.id] * len(rewards), rewards) == ["invalid"] * len(rewards)
    after = experiment.status()
    assert (after.warning_details[0].code, after.refused) == ("refused_rewards", 2 * len(rewards))
    assert replace(after, refused=0, warnings=after.warnings[1:], warning_details=after.warning_details[1:]) == before
    assert experiment.report(pull.id, 1) == "accepted"


@pytest.mark.parametrize(
    ("field", "method", "fields"),
    [
        *[("count", "NextBatch", {"count": count}) for count in (0, -1, 100_001)],
        ("request_id", "Next", {"request_id": "x" * 257}),
        ("pull_id", "Report", {"reward": 1}),
        ("rewards", "ReportBatch", {"pull_ids": [1, 2], "rewards": [1]}),
        ("pull_ids", "ReportBatch", {"pull_ids": [1] * 100_001, "rewards": [1] * 100_001}),
        *[
            ("weights", "UpdateExperiment", {"weights": weights})
            for weights in ({}, {"a": 1}, {"a": 1, "b": 1, "c": 1}, {"a": 1, "b": -1}, {"a": 1, "b": nan})
        ],
        ("weights", "UpdateExperiment", {"weights": {"a": 0, "b": 0}}),
    ],
)
def test_a_bad_call_changes_nothing(server, name, field, method, fields):
    experiment = create(server, name, policy="fixed")
    before = experiment.status()
    assert_invalid(field, experiment.call, method, **fields)
    assert experiment.status() == before


@pytest.mark.parametrize("pull_id", [1, -1, 2**63 - 1])
def test_a_reward_for_an_unknown_pull_is_not_found(server, name, pull_id):
    experiment = create(server, name)
    experiment.next()
    before = experiment.status()
    assert refusal("NOT_FOUND", experiment.report, pull_id, 1).details().startswith("pull_id: ")
    assert experiment.status() == before


@pytest.mark.parametrize(
    "method", ["GetExperiment", "UpdateExperiment", "DeleteExperiment", "Next", "NextBatch", "Report", "ReportBatch"]
)
def test_an_unknown_experiment_is_not_found(server, name, method):
    assert refusal("NOT_FOUND", Driver(server, name).call, method).details().startswith("name: ")


@pytest.mark.parametrize(
    "fields", [{"page_size": -1}, {"page_token": "made up"}, {"page_token": "9" * 30}, {"state": 7}], ids=repr
)
def test_a_bad_listing_is_refused(stub, fields):
    assert_invalid(*fields, stub.ListExperiments, service_pb2.ListExperimentsRequest(**fields))


def test_a_bad_watch_is_refused(server, name):
    assert_invalid("resume_token", next, Driver(server, "").call("Watch", resume_token="made up"))
    refusal("NOT_FOUND", next, Driver(server, name).call("Watch"))


def test_a_request_that_is_not_a_message_is_refused(server):
    assert_invalid("request", server.channel.unary_unary("/stoprule.v1.ExperimentService/Next"), b"\x0a\x01\xff")


def test_an_error_that_quotes_long_text_fits_in_the_headers(stub, name):
    goal = {"beats_control": {"control": "\U0001f600" * 100_000}}
    request = service_pb2.CreateExperimentRequest(name=name, settings=SETTINGS | {"goal": goal})
    assert_invalid("goal.control", stub.CreateExperiment, request)
