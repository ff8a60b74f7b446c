"""The calls that find, export and remove experiments."""

from collections.abc import Mapping

from stoprule.client.calls import arguments
from stoprule.client.calls.call import Call, Target, status_in
from stoprule.client.calls.pull_calls import Unit
from stoprule.policies.core.errors import check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.v1 import history_pb2, record_pb2, service_pb2, units_pb2
from stoprule.wire.codecs.history_codec import change_from_proto
from stoprule.wire.codecs.status_codec import STATES, status_from_proto
from stoprule.wire.types.history import Change
from stoprule.wire.types.settings import check_labels
from stoprule.wire.types.status import State, Status


def page(
    state: State | str | None, labels: Mapping[str, str] | None, token: str, size: int = 0
) -> Call[tuple[list[Status], str]]:
    """A page of experiments, and the token of the next."""
    request = service_pb2.ListExperimentsRequest(page_token=token, page_size=size)
    if state is not None:
        check_text("state", state, longest=MAX_NAME)
        request.state = STATES.to_proto(state)
    if labels is not None:
        check_labels(labels)
        request.labels.update(labels)
    return Call(
        "ListExperiments",
        request,
        lambda reply: (list(map(status_from_proto, reply.experiments)), reply.next_page_token),
    )


def status(experiment: Target) -> Call[Status]:
    """Where the experiment stands now."""
    return Call("GetExperiment", service_pb2.GetExperimentRequest(name=experiment.name, uid=experiment.uid), status_in)


def prune(experiment: Target) -> Call[None]:
    """Remove a finished experiment's pulls and units, to save space. Its result, status, history and export stay."""
    request = service_pb2.PruneExperimentRequest(name=experiment.name, uid=experiment.uid)
    return Call("PruneExperiment", request, lambda _: None)


def delete(experiment: Target) -> Call[None]:
    """Remove the experiment and all its data, which frees its name."""
    request = service_pb2.DeleteExperimentRequest(name=experiment.name, uid=experiment.uid)
    return Call("DeleteExperiment", request, lambda _: None, removes=True)


def forget(_client: object, unit: Unit) -> Call[list[str]]:
    """Erase a unit's id, and its aliases, from every experiment that the token covers. Gives those that held it.

    Its pulls stay, without a name, so certificates still verify. Sticky stores keep the id. A unit that returns is new.
    """
    return Call("ForgetUnit", units_pb2.ForgetUnitRequest(unit=arguments.any_id(unit)), lambda reply: list(reply.names))


def history_page(experiment: Target, token: str) -> Call[tuple[list[Change], str]]:
    """A page of changes, and the token of the next."""
    request = history_pb2.ListChangesRequest(name=experiment.name, uid=experiment.uid, page_token=token)
    return Call(
        "ListChanges", request, lambda reply: (list(map(change_from_proto, reply.changes)), reply.next_page_token)
    )


def export_page(experiment: Target, token: str) -> Call[record_pb2.ExportExperimentResponse]:
    request = record_pb2.ExportExperimentRequest(name=experiment.name, uid=experiment.uid, page_token=token)
    return Call("ExportExperiment", request, lambda reply: reply)
