"""Only the server can refuse a call. What a gateway answers in its place is an outage."""

from contextlib import closing

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from openfeature.evaluation_context import EvaluationContext

from stoprule.client import Client, ResourceExhaustedError, UnavailableError
from stoprule.client.calls.call import Call
from stoprule.client.openfeature import StopruleProvider
from stoprule.v1.units_pb2 import ForgetUnitRequest
from stoprule.wire.transport.channel import MAX_MESSAGE_BYTES
from tests.support.nginx import nginx


def refusal(code, details=None):
    def fault(context):
        if details:
            context.set_trailing_metadata([("grpc-status-details-bin", details)])
        context.abort(code, "no route")

    return fault


def of_another_domain():
    status = status_pb2.Status(code=grpc.StatusCode.NOT_FOUND.value[0], message="no route")
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason="NOT_FOUND", domain="gateway.example"))
    return status.SerializeToString()


def test_whatever_a_gateway_answers_the_call_is_sent_again_and_counts_once(connect, relay, experiment, monkeypatch):
    monkeypatch.setattr("stoprule.client.transport.retries.LONGEST_PAUSE", 0.001)
    relayed = connect(relay.address).experiment(experiment.name)
    relay.faults = [refusal(code) for code in grpc.StatusCode if code is not grpc.StatusCode.OK]
    relay.faults += [refusal(grpc.StatusCode.NOT_FOUND, details) for details in (of_another_domain(), b"\xff")]
    assert (relayed.next().is_new, experiment.status().pulls, relay.faults) == (True, 1, [])
    assert len(set(relay.requests[1:])) == 1


def test_a_gateway_s_not_found_does_not_delete_an_assigner_s_experiment(connect, relay, client, name, leased):
    experiment = client.create(name, **leased)
    with closing(connect(relay.address).experiment(name).local()) as local:
        local.assign("ann")
        local.report("ann", 1)
        relay.faults = [refusal(grpc.StatusCode.NOT_FOUND)] * 2
    assert (local.deleted, local.deliveries.sent, experiment.status().observations) == (False, 2, 1)


def test_a_gateway_s_not_found_does_not_pass_for_an_earlier_delete(connect, relay, experiment):
    relayed = connect(relay.address, timeout=0.5).experiment(experiment.name)
    refuse = refusal(grpc.StatusCode.NOT_FOUND)
    relay.service = lambda _: grpc.unary_unary_rpc_method_handler(lambda _, context: refuse(context))
    with pytest.raises(UnavailableError, match="a gateway answered NOT_FOUND: no route"):
        relayed.delete()


def test_a_message_over_grpc_s_limit_is_refused_at_once(server):
    oversized = Call("ForgetUnit", ForgetUnitRequest(unit="u" * MAX_MESSAGE_BYTES), lambda reply: reply)
    with Client(server.address, timeout=10**6) as client, pytest.raises(ResourceExhaustedError):
        client._transport.run(oversized)


@pytest.mark.faults
@pytest.mark.parametrize("status", [403, 404])
def test_behind_an_nginx_that_blocks_some_methods(server, tmp_path, name, settings, status):
    directives = f"if ($uri ~ /(Watch|Check|Report)$) {{ return {status}; }}"
    with nginx(tmp_path, server.address, directives=directives) as proxy, Client(proxy.address, timeout=2) as client:
        experiment = client.create(name, **settings)
        for call in experiment.wait, lambda: experiment.report(experiment.next().id, 1):
            with pytest.raises(UnavailableError, match=f"a gateway answered .*{status}"):
                call()
        assert proxy.ended_calls("Report") > 1
        provider = StopruleProvider(client)
        assert provider.resolve_string_details(name, "", EvaluationContext("ann")).reason == "SPLIT"
        assert provider._started()._is_serving()
