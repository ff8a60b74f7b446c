"""An OpenFeature provider. It needs the extra `openfeature`, so `stoprule.client` does not import it."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, TypeVar

from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode, TypeMismatchError
from openfeature.flag_evaluation import FlagResolutionDetails, Reason
from openfeature.provider import AbstractProvider, Metadata
from openfeature.track import TrackingEventDetails

from stoprule.client.blocking import Client, Experiment
from stoprule.client.calls import arguments
from stoprule.client.local.assigners import Assigner
from stoprule.client.local.sticky_store import StickyStore, check_store
from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.wire.types.failures import FailedPreconditionError, NotFoundError
from stoprule.wire.types.replies import Fate

T = TypeVar("T")
Recipient = str | tuple[str, str]
_log = logging.getLogger("stoprule.client")


class StopruleProvider(AbstractProvider):
    """A string flag is an experiment, the targeting key is the unit, and a tracked event is a reward. Thread-safe.

    An event rewards the experiments that `events` lists for it, or else the one of its own name, with its value or 1.
    An entry `(experiment, metric)` makes it a value of that further metric.
    An experiment with a lease is assigned locally, with `store`. For any other, each use is a call through `client`.
    """

    def __init__(
        self,
        client: Client,
        *,
        events: Mapping[str, Sequence[Recipient]] | None = None,
        store: StickyStore | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(client, Client):
            raise InvalidArgumentError("client", f"must be a blocking Client, not {client!r}")
        self._client, self._store = client, {} if store is None else store
        check_store(self._store)
        self._events = {
            event: list(map(_recipient, arguments.sequence("events", names))) for event, names in (events or {}).items()
        }
        self._attached: dict[str, Assigner | Experiment] = {}

    def get_metadata(self) -> Metadata:
        return Metadata("stoprule")

    def resolve_string_details(
        self, flag_key: str, default_value: str, evaluation_context: EvaluationContext | None = None
    ) -> FlagResolutionDetails[str]:
        if not evaluation_context or evaluation_context.targeting_key in (None, ""):
            return _failure(default_value, ErrorCode.TARGETING_KEY_MISSING, "the targeting key must name the unit")
        try:
            unit = arguments.unit(evaluation_context.targeting_key, "targeting_key")
        except InvalidArgumentError as error:
            return _failure(default_value, ErrorCode.INVALID_CONTEXT, error)
        try:
            arm, reason = self._use(flag_key, partial(_resolve, unit))
        except StopruleError as error:
            unknown = isinstance(error, NotFoundError) or getattr(error, "field", None) == "name"
            return _failure(default_value, ErrorCode.FLAG_NOT_FOUND if unknown else ErrorCode.GENERAL, error)
        return FlagResolutionDetails(arm, reason=reason, variant=arm)

    async def resolve_string_details_async(
        self, flag_key: str, default_value: str, evaluation_context: EvaluationContext | None = None
    ) -> FlagResolutionDetails[str]:
        return await asyncio.to_thread(self.resolve_string_details, flag_key, default_value, evaluation_context)

    def _refuse(self, flag_key: str, default_value: Any, evaluation_context: object = None) -> NoReturn:
        raise TypeMismatchError(f"{flag_key!r}: an experiment is a string flag, whose value is an arm's name")

    resolve_boolean_details = resolve_integer_details = resolve_float_details = resolve_object_details = _refuse

    def track(
        self,
        tracking_event_name: str,
        evaluation_context: EvaluationContext | None = None,
        tracking_event_details: TrackingEventDetails | None = None,
    ) -> None:
        """OpenFeature gives tracking no way to fail, so a reward that is refused or lost is logged."""
        unit = evaluation_context and evaluation_context.targeting_key
        value = tracking_event_details.value if tracking_event_details else None
        for name, metric in self._events.get(tracking_event_name, [(tracking_event_name, None)]):
            try:
                self._use(
                    name, partial(_report, arguments.unit(unit, "targeting_key"), 1 if value is None else value, metric)
                )
            except NotFoundError:
                _log.debug("the event %r is for %r, which is no experiment", tracking_event_name, name)
            except StopruleError as error:
                _log.warning("experiment %r: the event %r was not reported: %r", name, tracking_event_name, error)

    def shutdown(self) -> None:
        """Send what is queued. The client stays open."""
        for name in list(self._attached):
            self._detach(name)

    def _use(self, name: str, action: Callable[[Assigner | Experiment], T]) -> T:
        """It lets go of a deleted experiment, so that a later one of the same name is found."""
        known = self._attached.get(name)
        if known and not (isinstance(known, Assigner) and known.deleted):
            with suppress(NotFoundError):
                return action(known)
        if known:
            self._detach(name)
        return action(self._attach(name))

    def _attach(self, name: str) -> Assigner | Experiment:
        """With no lock, so that in an outage callers do not wait for one another's time-outs."""
        experiment = self._client.experiment(name)
        try:
            assigner = experiment.local(store=self._store)
        except FailedPreconditionError:
            return self._attached.setdefault(name, experiment)
        if (first := self._attached.setdefault(name, assigner)) is not assigner:
            assigner.close()
        return first

    def _detach(self, name: str) -> None:
        if isinstance(attached := self._attached.pop(name, None), Assigner):
            attached.close()


def _recipient(entry: object) -> tuple[str, str | None]:
    match entry:
        case str():
            return entry, None
        case (str(name), str(metric)):
            return name, metric
        case _:
            raise InvalidArgumentError("events", f"must list experiments or (experiment, metric) pairs, not {entry!r}")


def _resolve(unit: str, source: Assigner | Experiment) -> tuple[str, Reason]:
    if isinstance(source, Assigner):
        assignment = source.assign(unit)
        arm, enrolled, result = assignment.arm, assignment.enrolled, source.result
    else:
        pull = source.next(unit)
        arm, enrolled, result = pull.arm, pull.id is not None, pull.result
    return arm, Reason.SPLIT if enrolled else Reason.STATIC if result else Reason.DEFAULT


def _report(unit: str, reward: float, metric: str | None, source: Assigner | Experiment) -> None:
    if isinstance(source, Assigner):
        source.report(unit, reward, metric=metric)
    elif source.report_batch(units=[unit], rewards=[reward], metric=metric) == [
        Fate.INVALID
    ]:  # A unit never enrolled is no error.
        raise InvalidArgumentError("reward", f"the reward model does not admit {reward!r}")


def _failure(default: str, code: ErrorCode, cause: object) -> FlagResolutionDetails[str]:
    return FlagResolutionDetails(default, code, str(cause), Reason.ERROR)
