"""Experiments as OpenFeature's string flags, and rewards as its tracked events."""

import asyncio
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from openfeature.evaluation_context import EvaluationContext
from openfeature.event import ProviderEvent, ProviderEventDetails
from openfeature.exception import ErrorCode
from openfeature.flag_evaluation import FlagResolutionDetails, Reason
from openfeature.provider import AbstractProvider, Metadata
from openfeature.track import TrackingEventDetails

from stoprule.client.blocking import Client, Experiment
from stoprule.client.calls import arguments
from stoprule.client.local.assigners import Assigner
from stoprule.client.local.reward_tables import Reward
from stoprule.client.local.sticky_store import StickyStore, check_store
from stoprule.client.local.trouble_log import TroubleLog
from stoprule.client.openfeature.chores import Chores
from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.wire.types.failures import FailedPreconditionError, NotFoundError, UnavailableError
from stoprule.wire.types.replies import WaitReason

T = TypeVar("T")
Recipient = str | tuple[str, str]
_REFUSAL_SECONDS = 10
"""For so long, a flag of another type is refused again with no call. It may be another provider's, and much used."""


class StopruleProvider(AbstractProvider):
    """A string flag is an experiment, the targeting key is the unit, and a tracked event is a reward. Thread-safe.

    An event rewards the experiments that `events` lists for it, or else the one of its own name, with its value or 1.
    An entry `(experiment, metric)` makes it a value of that further metric. Where that is `Binary`, any value above 0
    counts as 1. An experiment with a lease is assigned locally, with `store`. For any other, each evaluation is a call.
    The context's attribute `covariate` is the unit's covariate, and those that the experiment declares in
    `segments` are its segments. No other attribute leaves the process.

    It starts its threads on first use, so it may be set before a fork. From then on it emits the provider events.

    - PROVIDER_STALE: the server has failed two health checks in a row. Local flags go on, and the others give their
      defaults at once.
    - PROVIDER_ERROR: the same, and no flag is local.
    - PROVIDER_READY: the server is back.
    - PROVIDER_CONFIGURATION_CHANGED: a flag's experiment has ended or was deleted, or a local flag's weights or
      targeting have changed.

    Tracked events wait in a queue of 100,000, which is sent four times a second and outlasts an outage.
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
        self._terms: dict[str, object] = {}
        """What each flag's values were last seen to depend on. It is None for a deleted experiment."""
        self._refusals: dict[str, tuple[float, ErrorCode, str]] = {}
        self._state = ProviderEvent.PROVIDER_READY
        self._lock, self._log = threading.Lock(), TroubleLog()
        self._chores: Chores | None = None

    def get_metadata(self) -> Metadata:
        return Metadata("stoprule")

    def resolve_string_details(
        self, flag_key: str, default_value: str, evaluation_context: EvaluationContext | None = None
    ) -> FlagResolutionDetails[str]:
        if not evaluation_context or evaluation_context.targeting_key in (None, ""):
            return _failure(default_value, ErrorCode.TARGETING_KEY_MISSING, "the targeting key must name the unit")
        try:
            unit = arguments.unit(evaluation_context.targeting_key, "targeting_key")
            covariate = arguments.covariate(evaluation_context.attributes.get("covariate"))
        except InvalidArgumentError as error:
            return _failure(default_value, ErrorCode.INVALID_CONTEXT, error)
        try:
            arm, reason = self._evaluate(flag_key, unit, covariate, evaluation_context.attributes)
        except StopruleError as error:
            return _failure(default_value, _code(error), error)
        return FlagResolutionDetails(arm, reason=reason, variant=arm)

    async def resolve_string_details_async(
        self, flag_key: str, default_value: str, evaluation_context: EvaluationContext | None = None
    ) -> FlagResolutionDetails[str]:
        return await asyncio.to_thread(self.resolve_string_details, flag_key, default_value, evaluation_context)

    def _refuse(self, flag_key: str, default_value: T, evaluation_context: Any = None) -> FlagResolutionDetails[T]:
        until, code, cause = self._refusals.get(flag_key, (0, ErrorCode.GENERAL, ""))
        if time.monotonic() >= until:
            code, cause = ErrorCode.TYPE_MISMATCH, "an experiment is a string flag, whose value is an arm's name"
            try:
                if self._terms.get(flag_key) is None:
                    self._check_up()
                    self._client.experiment(flag_key)
            except StopruleError as error:
                code, cause = _code(error), str(error)
            if code is not ErrorCode.GENERAL:
                self._refusals[flag_key] = time.monotonic() + _REFUSAL_SECONDS, code, cause
        return _failure(default_value, code, cause)

    async def _refuse_async(
        self, flag_key: str, default_value: T, evaluation_context: Any = None
    ) -> FlagResolutionDetails[T]:
        return await asyncio.to_thread(self._refuse, flag_key, default_value)

    resolve_boolean_details = resolve_integer_details = resolve_float_details = resolve_object_details = _refuse
    resolve_boolean_details_async = resolve_integer_details_async = _refuse_async
    resolve_float_details_async = resolve_object_details_async = _refuse_async

    def track(
        self,
        tracking_event_name: str,
        evaluation_context: EvaluationContext | None = None,
        tracking_event_details: TrackingEventDetails | None = None,
    ) -> None:
        """Queue the event, with the present time. OpenFeature gives tracking no way to fail, so trouble is logged."""
        value = tracking_event_details.value if tracking_event_details else None
        try:
            unit = arguments.unit(evaluation_context and evaluation_context.targeting_key, "targeting_key")
            number = arguments.number("value", 1 if value is None else value)
            micros = self._client._transport.clock.time_ns() // 1_000
            queue = self._started().events
            for name, metric in self._events.get(tracking_event_name, [(tracking_event_name, None)]):
                queue.add(name, Reward(unit, number, micros, metric))
        except StopruleError as error:
            self._log.warn(f"the event {tracking_event_name!r} was not reported", error)

    def shutdown(self) -> None:
        """Send what is queued, as closing the client and the interpreter's exit also do. The client stays open."""
        chores, self._chores = self._chores, None
        for name in list(self._attached):
            self._detach(name)
        if chores:
            chores.close()
        self._state = ProviderEvent.PROVIDER_READY

    def _started(self) -> Chores:
        self._client._transport.check_usable()  # Before the lock, which a forked child may have inherited held.
        with self._lock:
            self._chores = chores = self._chores or Chores(self._client, self._store, self._log, self._look)
        return chores

    def _check_up(self) -> None:
        """In an outage, a page gets its default at once and not after the client's timeout."""
        if self._started().is_down:
            raise UnavailableError(f"{self._client._transport.address} is unavailable")

    def _evaluate(
        self, name: str, unit: str, covariate: float | None, context: Mapping[str, object]
    ) -> tuple[str, Reason]:
        """It lets go of a deleted experiment, so that a later one of the same name is found."""
        known = self._attached.get(name)
        if known and not (isinstance(known, Assigner) and known.deleted):
            with suppress(NotFoundError):
                return self._resolve(known, name, unit, covariate, context)
        if known:
            self._detach(name)
            self._note(name, None)
        return self._resolve(self._attach(name), name, unit, covariate, context)

    def _resolve(
        self,
        source: Assigner | Experiment,
        name: str,
        unit: str,
        covariate: float | None,
        context: Mapping[str, object],
    ) -> tuple[str, Reason]:
        declared = (source._core if isinstance(source, Assigner) else source)._settings.segments
        segments = {key: context[key] for key in declared if key in context} or None
        if isinstance(source, Assigner):
            assignment = source.assign(unit, covariate=covariate, segments=segments)
            arm, enrolled, result = assignment.arm, assignment.enrolled, source.result
            overridden = not source._core.is_over and source._core.overridden(unit) is not None
        else:
            self._check_up()
            asked = self._client._transport.clock.time_ns() // 1_000
            if (pull := source.next(unit, covariate=covariate, segments=segments)).is_new:
                self._started().events.discard(name, unit, before=asked)
            arm, enrolled, result = pull.arm, pull.id is not None, pull.result
            overridden = pull.reason is WaitReason.OVERRIDDEN
            self._note(name, result is not None)
        if overridden:
            return arm, Reason.TARGETING_MATCH
        return arm, Reason.SPLIT if enrolled else Reason.STATIC if result else Reason.DEFAULT

    def _attach(self, name: str) -> Assigner | Experiment:
        """With no lock, so that in an outage callers do not wait for one another's time-outs."""
        self._check_up()
        experiment = self._client.experiment(name)
        try:
            assigner = experiment.local(store=self._store)
        except FailedPreconditionError:
            return self._attached.setdefault(name, experiment)
        if (first := self._attached.setdefault(name, assigner)) is assigner:
            self._note(name, assigner._core.terms)
        else:
            assigner.close()
        return first

    def _detach(self, name: str) -> None:
        if isinstance(attached := self._attached.pop(name, None), Assigner):
            attached.close()

    def _look(self, is_down: bool) -> None:
        """Tell of what has changed in the background. In an outage, assigners still serve, by older weights."""
        assigners = {name: each for name, each in self._attached.copy().items() if isinstance(each, Assigner)}
        for name, assigner in assigners.items():
            self._note(name, assigner._core.terms)
        outage = ProviderEvent.PROVIDER_STALE if assigners else ProviderEvent.PROVIDER_ERROR
        if (state := outage if is_down else ProviderEvent.PROVIDER_READY) is not self._state:
            self._state = state
            message = f"{self._client._transport.address} is {'unavailable' if is_down else 'back'}"
            code = ErrorCode.GENERAL if state is ProviderEvent.PROVIDER_ERROR else None
            self._tell(state, ProviderEventDetails(message=message, error_code=code))

    def _note(self, name: str, terms: object) -> None:
        before, self._terms[name] = self._terms.get(name, terms), terms
        if terms != before:
            self._tell(ProviderEvent.PROVIDER_CONFIGURATION_CHANGED, ProviderEventDetails(flags_changed=[name]))

    def _tell(self, event: ProviderEvent, details: ProviderEventDetails) -> None:
        with suppress(RuntimeError):  # At the interpreter's exit, the threads that run handlers are gone.
            self.emit(event, details)


def _recipient(entry: object) -> tuple[str, str | None]:
    match entry:
        case str():
            return entry, None
        case (str(name), str(metric)):
            return name, arguments.metric(metric)
        case _:
            raise InvalidArgumentError("events", f"must list experiments or (experiment, metric) pairs, not {entry!r}")


def _code(error: StopruleError) -> ErrorCode:
    unknown = isinstance(error, NotFoundError) or getattr(error, "field", None) == "name"
    return ErrorCode.FLAG_NOT_FOUND if unknown else ErrorCode.GENERAL


def _failure(default: T, code: ErrorCode, cause: object) -> FlagResolutionDetails[T]:
    return FlagResolutionDetails(default, code, str(cause), Reason.ERROR)
