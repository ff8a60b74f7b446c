"""The experiment service's methods. Each hands its work to the writer."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, TypeVar, get_type_hints

from google.protobuf.message import Message

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.api import changes, exports, forgetting, joining, listings, pull_pages
from stoprule.server.api.receipt_ids import with_ids
from stoprule.server.api.singles.lone_calls import LoneCall
from stoprule.server.api.statuses import status_if_narrow, with_status
from stoprule.server.api.steps import Change
from stoprule.server.machine.engine import Experiment
from stoprule.server.machine.inputs import check_overrides
from stoprule.server.runtime.receipts import Receipt
from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.watchers import Watchers
from stoprule.server.runtime.writer import Writer
from stoprule.v1 import history_pb2, joining_pb2, pulls_pb2, record_pb2, service_pb2, units_pb2
from stoprule.wire.codecs.settings_codec import settings_from_proto
from stoprule.wire.types.failures import AlreadyExistsError

M = TypeVar("M", bound=Message)
SERVICE = service_pb2.DESCRIPTOR.services_by_name["ExperimentService"]


def _method(
    change: Callable[[Experiment, Any, int], M], *, always_keep: bool = True
) -> Callable[["ExperimentService", Any], Awaitable[M]]:
    """Applies a change to the experiment that the request names, once for each request id."""
    steps = Change(change, get_type_hints(change)["return"], always_keep)
    return lambda self, request: steps.make(self._writer, request)


class ExperimentService:
    def __init__(self, writer: Writer, watchers: Watchers) -> None:
        self._writer = writer
        self._watchers = watchers

    NextBatch = _method(changes.next_batch, always_keep=False)
    ReportBatch = _method(changes.report_batch)
    ResolvePulls = _method(changes.resolve)
    AliasUnits = _method(changes.alias)
    LeaseWeights = _method(changes.lease)
    ExposeUnits = _method(changes.expose)
    ReportAggregate = _method(changes.report_aggregate)
    UpdateExperiment = _method(changes.update)
    PauseExperiment = _method(changes.pause)
    ResumeExperiment = _method(changes.resume)
    CancelExperiment = _method(changes.cancel)
    RetireArm = _method(changes.retire)
    AddArm = _method(changes.add_arm)
    RollOutArm = _method(changes.roll_out)
    PruneExperiment = _method(changes.prune)

    def Next(self, request: pulls_pb2.NextRequest) -> Awaitable[pulls_pb2.NextResponse]:
        return joining.answer_one(self._writer, LoneCall(request))

    def Report(self, request: pulls_pb2.ReportRequest) -> Awaitable[pulls_pb2.ReportResponse]:
        return joining.answer_one(self._writer, LoneCall(request))

    def JoinCalls(self, request: joining_pb2.JoinCallsRequest) -> Awaitable[joining_pb2.JoinCallsResponse]:
        return joining.answer_all(self._writer, request)

    async def CreateExperiment(
        self, request: service_pb2.CreateExperimentRequest
    ) -> service_pb2.CreateExperimentResponse:
        settings = settings_from_proto(request.settings)
        check_overrides(settings, request.overrides)
        receipt = Receipt(request, request.request_id)

        def create(repository: Repository, now: int) -> tuple[service_pb2.CreateExperimentResponse, str]:
            created = repository.create(request.name, settings, now, dict(request.overrides))
            experiment = created or repository.open(request.name)
            if first := receipt.first_reply(repository.ledger(experiment), service_pb2.CreateExperimentResponse):
                return with_ids(first[0], request, experiment), experiment.identity.uid
            is_same = settings.describes(experiment.identity.settings)
            if (experiment.result and not request.exist_ok) or not is_same:
                why = "has finished" if experiment.result else "is running"
                why += "" if is_same else " with other settings"
                raise AlreadyExistsError(f"name: experiment {request.name!r} {why}; delete it or choose another name")
            reply = service_pb2.CreateExperimentResponse(
                experiment=status_if_narrow(experiment, now), created=bool(created)
            )
            if created:
                receipt.keep(repository.ledger(experiment), reply, experiment.progress.epochs.opened)
            return with_ids(reply, request, experiment), experiment.identity.uid

        reply, uid = await self._writer.run(request.name, create)
        return await with_status(reply, self._writer, request, uid)

    async def GetExperiment(self, request: service_pb2.GetExperimentRequest) -> service_pb2.GetExperimentResponse:
        return await with_status(service_pb2.GetExperimentResponse(), self._writer, request, request.uid)

    async def ListExperiments(self, request: service_pb2.ListExperimentsRequest) -> service_pb2.ListExperimentsResponse:
        after = _read_token("page_token", request.page_token)
        return await self._writer.read("", lambda repository, now: listings.page(repository, request, after, now))

    async def ListChanges(self, request: history_pb2.ListChangesRequest) -> history_pb2.ListChangesResponse:
        after = _read_token("page_token", request.page_token)
        return await self._writer.read(request.name, lambda repository, _: listings.changes(repository, request, after))

    async def ExportExperiment(
        self, request: record_pb2.ExportExperimentRequest
    ) -> record_pb2.ExportExperimentResponse:
        epochs, _, changes = request.page_token.partition(".")
        start = _read_token("page_token", epochs), _read_token("page_token", changes)

        def page(repository: Repository, _: int) -> record_pb2.ExportExperimentResponse:
            return exports.page(repository, repository.open(request.name, request.uid), *start)

        return await self._writer.read(request.name, page)

    async def ExportPulls(self, request: units_pb2.ExportPullsRequest) -> units_pb2.ExportPullsResponse:
        def page(repository: Repository, _: int) -> units_pb2.ExportPullsResponse:
            return pull_pages.page(repository, repository.open(request.name, request.uid), request.page_token)

        return await self._writer.read(request.name, page)

    async def ForgetUnit(self, request: units_pb2.ForgetUnitRequest) -> units_pb2.ForgetUnitResponse:
        return units_pb2.ForgetUnitResponse(names=await forgetting.forget(self._writer, request.unit))

    async def DeleteExperiment(
        self, request: service_pb2.DeleteExperimentRequest
    ) -> service_pb2.DeleteExperimentResponse:
        await self._writer.run(request.name, lambda repository, _: repository.delete(request.name, request.uid))
        return service_pb2.DeleteExperimentResponse()

    async def Watch(self, request: service_pb2.WatchRequest) -> AsyncIterator[bytes]:
        after = _read_token("resume_token", request.resume_token)
        async with aclosing(self._watchers.watch(request.name, request.uid, after)) as announcements:
            async for announcement in announcements:
                yield announcement.message


def _read_token(field: str, token: str) -> int:
    if token and not (token.isascii() and token.isdigit() and len(token) <= 18):
        raise InvalidArgumentError(field, "is not one that this service gave")
    return int(token or 0)
