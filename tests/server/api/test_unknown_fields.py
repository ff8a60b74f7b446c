"""A request from a later release is refused, rather than half done."""

import json

import pytest
from google.protobuf.message_factory import GetMessageClass

from stoprule.client import InvalidArgumentError
from stoprule.server.api.decoding import decode
from stoprule.server.app import SERVICE
from stoprule.v1 import aggregates_pb2, planner_pb2, pulls_pb2, service_pb2
from tests.server.api.test_bad_input import assert_invalid
from tests.server.driving import Driver, create, creation, refusal

FIELD_999 = b"\xb8\x3e\x01"
READS = {"GetExperiment", "ListChanges", "ListExperiments", "ExportExperiment", "ExportPulls", "Watch"}


def test_every_call_that_changes_something_refuses_an_unknown_field(server, name):
    experiment = create(server, name)
    before = experiment.status()
    for method in SERVICE.methods:
        if method.name not in READS:
            named = {"name": name} if "name" in method.input_type.fields_by_name else {}
            request = GetMessageClass(method.input_type)(**named)
            request.MergeFromString(FIELD_999)
            error = refusal("INVALID_ARGUMENT", getattr(server.stub, method.name), request)
            assert error.details().startswith("request: holds field number 999")
            assert error.details().endswith("upgrade the server")
    assert experiment.status() == before


def test_a_read_overlooks_an_unknown_field(server, name):
    create(server, name)
    request = service_pb2.GetExperimentRequest(name=name)
    request.MergeFromString(FIELD_999)
    assert server.stub.GetExperiment(request).experiment.name == name


@pytest.mark.parametrize("path", ["settings", "settings.goal", "settings.reward.binary", "settings.window"])
def test_the_refusal_says_where_the_field_is(server, name, path):
    part = request = creation(name)
    for step in path.split("."):
        part = getattr(part, step)
    part.MergeFromString(FIELD_999)
    assert_invalid(path, server.stub.CreateExperiment, request)
    refusal("NOT_FOUND", Driver(server, name).status)


def test_maps_and_lists_of_messages_are_searched(server, name):
    cohort = aggregates_pb2.ReportAggregateRequest(name=name, sums={"a": {}, "b": {}})
    cohort.sums["b"].MergeFromString(FIELD_999)
    assert_invalid("sums['b']", server.stub.ReportAggregate, cohort)
    plan = planner_pb2.PlanRequest(means=[{"arm": "a"}, {"arm": "b"}])
    plan.means[1].MergeFromString(FIELD_999)
    with pytest.raises(InvalidArgumentError, match=r"^means\[1\]: "):
        decode(type(plan), plan.SerializeToString(), json=False, strict=True)


def test_json_follows_the_same_rule():
    kind = service_pb2.CreateExperimentRequest
    body = json.dumps({"name": "a", "settings": {"goal": {"best_arm": {"haste": 1}}}}).encode()
    assert decode(kind, body, json=True, strict=False) == kind(name="a", settings={"goal": {"best_arm": {}}})
    with pytest.raises(InvalidArgumentError, match=r'"haste" at "CreateExperimentRequest\.settings\.goal\.best_arm"'):
        decode(kind, body, json=True, strict=True)


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"7", b'{"reward": "much"}', b"[" * 10_000])
def test_malformed_json_is_bad_input(body):
    with pytest.raises(InvalidArgumentError, match=r"^(request|reward): "):
        decode(pulls_pb2.ReportRequest, body, json=True, strict=True)
