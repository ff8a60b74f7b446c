"""The calls of one experiment. Nothing outside the machine reaches its parts in any other way.

A call hands its input to the parts that it concerns, and then has the lifecycle do what follows from the change. A
caller's times are in microseconds, or 0 if none was given. A covariate of NaN is absent.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.errors import InvalidArgumentError, StopruleError, check_number
from stoprule.policies.core.results import Result
from stoprule.policies.monitor import Monitor
from stoprule.server.machine.announcing import Announcer
from stoprule.server.machine.context import Context
from stoprule.server.machine.enrolment.aliases import Aliases
from stoprule.server.machine.enrolment.exposures import Exposed, Exposures
from stoprule.server.machine.enrolment.leases import Leases
from stoprule.server.machine.enrolment.pulls import Issuer
from stoprule.server.machine.enrolment.register import RETRY_AFTER, Register
from stoprule.server.machine.enrolment.units import Audience
from stoprule.server.machine.epochs.cohort_dates import CohortDates
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.epochs.folding import Folding
from stoprule.server.machine.epochs.periods import Timekeeper
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.events import Created, Event
from stoprule.server.machine.health.health import Health
from stoprule.server.machine.identity import Identity
from stoprule.server.machine.inputs import check_unit, given_columns
from stoprule.server.machine.ledger import Ledger
from stoprule.server.machine.lifecycle import Lifecycle
from stoprule.server.machine.progress import Progress
from stoprule.server.machine.rewards.cohorts import Cohort, Cohorts
from stoprule.server.machine.rewards.early import EarlyRewards
from stoprule.server.machine.rewards.expiry import Expiry
from stoprule.server.machine.rewards.intake import Intake, Rewards
from stoprule.server.machine.rewards.segment_cohorts import SegmentCohorts
from stoprule.server.machine.status.description import Describer
from stoprule.server.machine.status.figures import Figures
from stoprule.server.machine.status.forecast import Forecaster
from stoprule.server.machine.steering.controls import Controls, Update
from stoprule.server.machine.steering.history import History
from stoprule.wire.types.failures import ConflictError, NotFoundError
from stoprule.wire.types.history import Action
from stoprule.wire.types.lease import Lease
from stoprule.wire.types.replies import Batch, Fate, Pull
from stoprule.wire.types.settings import Settings
from stoprule.wire.types.status import ArmStatus, Rollout, State, Status

__all__ = ["RETRY_AFTER", "Cohort", "Experiment", "Exposed", "Rewards", "Update"]
Columns = Mapping[str, Sequence[str]]
"""Each attribute's value for every pull of a batch."""
_REFUSED = frozenset({Fate.UNKNOWN, Fate.CONFLICT, Fate.INVALID})


class Experiment:
    """One thread has it at a time. Its pulls stay in the ledger, so its size does not grow with them."""

    def __init__(self, identity: Identity, ledger: Ledger, announce: Callable[[Event], None]) -> None:
        """It has no progress until it is started, or adopts what was stored."""
        self.identity = identity
        self._context = context = Context(identity, ledger, announce)
        self._evidence = evidence = Evidence(context)
        self._planner = planner = Planner(context, evidence)
        self._timekeeper = timekeeper = Timekeeper(context, evidence, planner)
        self._register = register = Register(context, planner)
        self._audience = audience = Audience(context)
        self._issuer = Issuer(context, planner, timekeeper, register, audience)
        self._aliases = Aliases(context, audience)
        self._leases = Leases(context, planner, register, audience)
        self._exposures = Exposures(context, planner, timekeeper, register, audience, self._leases)
        self._intake = Intake(context, audience, EarlyRewards(context, planner))
        self._expiry = Expiry(context, register)
        self._cohorts = Cohorts(
            context, planner, timekeeper, SegmentCohorts(context, CohortDates(context, planner, timekeeper))
        )
        self._health = health = Health(context, evidence)
        folding, announcer = Folding(context, evidence, planner), Announcer(context, evidence, health)
        self._lifecycle = Lifecycle(context, evidence, planner, timekeeper, folding, health, announcer)
        self._controls = Controls(context, evidence, planner, timekeeper, register, audience, self._lifecycle)
        self._history = History(context)
        self._figures = figures = Figures(context, evidence, planner)
        self._describer = Describer(context, figures, register, health, Forecaster(context, evidence, planner))

    # Creating, loading and saving

    @classmethod
    def start(
        cls,
        identity: Identity,
        ledger: Ledger,
        announce: Callable[[Event], None],
        overrides: Mapping[str, str] | None = None,
    ) -> Self:
        experiment = cls(identity, ledger, announce)
        experiment._evidence.start()
        experiment._timekeeper.begin()
        experiment._controls.set_overrides(overrides or {})
        experiment._history.record_creation()
        experiment._health.examine()
        experiment.advance(identity.created)
        announce(Created(identity.name))
        return experiment

    def adopt(self, progress: Progress, result: Result | None) -> None:
        """Take over stored progress, which another replica may have made."""
        known = self._context.progress
        self._context.adopt(progress, result)
        if (progress.standing.saves, progress.epochs.folded) != (known.standing.saves, known.epochs.folded):
            self._evidence.unload()
            self._planner.forget_folded(since=known.epochs.folded)
        if progress.design_changes != known.design_changes:
            self._context.refresh()
            self._planner.forget_all()

    def attach(self, ledger: Ledger, announce: Callable[[Event], None]) -> None:
        """Go on in another transaction."""
        self._context.ledger, self._context.announce = ledger, announce

    def begin_turn(self, expiry_held_until: int, must_yield: Callable[[], bool]) -> None:
        """State that cannot be read stops the experiment here, and not at its next fold."""
        context = self._context
        context.expiry_held_until, context.folds_held_until, context.must_yield = expiry_held_until, 0, must_yield
        if not context.is_closed:
            _ = self._evidence.monitor

    def hold_folds(self, until: int) -> None:
        self._context.folds_held_until = until

    # What callers may read, and never change

    @property
    def progress(self) -> Progress:
        return self._context.progress

    @property
    def result(self) -> Result | None:
        return self._context.result

    @property
    def settings(self) -> Settings:
        """Those in force, with the arms that were added."""
        return self._context.settings

    @property
    def ledger(self) -> Ledger:
        return self._context.ledger

    @property
    def monitor(self) -> Monitor:
        return self._evidence.monitor

    @property
    def state(self) -> State:
        return self._context.state

    @property
    def is_closed(self) -> bool:
        return self._context.is_closed

    @property
    def fallback_arm(self) -> str:
        return self._context.fallback_arm

    @property
    def overrides(self) -> Mapping[str, str]:
        return self._audience.overrides

    @property
    def lease_outlasts(self) -> int:
        """For how many nanoseconds after it closes an assigner may still enrol units."""
        return self._context.timetable.lease if self.progress.leases.version else 0

    @property
    def bytes_of_draws(self) -> int:
        return self._planner.bytes_of_draws

    def status(self, now: int, *, brief: bool = False) -> Status:
        """A brief status leaves out the arms and the forecast, which need the policy's state."""
        return self._describer.status(now, brief=brief)

    def arms(self) -> tuple[ArmStatus, ...]:
        """Those of a status, without the cost of its further metrics."""
        return self._describer.figures.arms()

    def rollouts(self) -> tuple[Rollout, ...]:
        """As a status has them, oldest first."""
        return self._figures.rollouts()

    # Enrolment

    def next(
        self, unit: str | None, now: int, covariate: float | None = None, segments: Mapping[str, str] | None = None
    ) -> Pull:
        if unit is not None:
            check_unit("unit", unit)
        if covariate is not None:
            check_number("covariate", covariate)
        column = None if covariate is None else np.array([covariate])
        columns = {name: (value,) for name, value in segments.items()} if segments else None
        batch = (
            self.next_batch(1, now, column, columns)
            if unit is None
            else self.next_for_units([unit], now, column, columns)
        )
        if batch.ids:
            return Pull(batch.arms[0], batch.ids[0], is_new=unit is None or batch.is_new[0], result=batch.result)
        return Pull(batch.overrides.get(unit or "", self.fallback_arm), wait=batch.wait, result=batch.result)

    def next_batch(
        self, count: int, now: int, covariates: Floats | None = None, segments: Columns | None = None
    ) -> Batch:
        drawn = self._issuer.anonymous(count, now, given_columns(self.settings, count, covariates, segments))
        self._lifecycle.advance(now)
        return self._issuer.reply(drawn, count, now)

    def next_for_units(
        self, units: Sequence[str], now: int, covariates: Floats | None = None, segments: Columns | None = None
    ) -> Batch:
        drawn = self._issuer.for_units(units, now, given_columns(self.settings, len(units), covariates, segments))
        self._lifecycle.advance(now)
        return self._issuer.reply(drawn, len(units), now)

    def batches_like_singles(self, *, by_unit: bool) -> bool:
        """Whether a batch gives its pulls, as quickly, to the very callers that would get them by `next` in turn."""
        return (by_unit or self._context.traffic == 1) and not self.identity.policy_class.reads_tapes

    def alias(self, units: Sequence[str], others: Sequence[str], now: int) -> list[Fate]:
        fates, enrolled = self._aliases.join(units, others, now)
        if enrolled is not None:
            if self.settings.lease:
                self._intake.take_held(enrolled, now)
            self._lifecycle.advance(now)
        return fates

    def lease(self, now: int) -> Lease:
        self._leases.duration()
        self._intake.drop_held(now)
        self._timekeeper.keep_time(now)
        self._leases.renew(now)
        self._lifecycle.advance(now)
        self._leases.renew(now)  # The result may just have come, with the split going on.
        return self._leases.current(now)

    def expose(self, exposures: Exposed, now: int) -> list[Fate]:
        fates, enrolled = self._exposures.take(exposures, now)
        if enrolled:
            self._aliases.note_exposed(enrolled, now)
            self._intake.take_held(enrolled, now)
        self._lifecycle.advance(now)
        return fates

    def release(self, ids: Sequence[int], now: int) -> list[Fate]:
        fates = self._register.release(ids)
        self._lifecycle.advance(now)
        return fates

    # Rewards

    def report(
        self, pull_id: int, unit: str | None, reward: float | None, time: int, now: int, metric: str | None = None
    ) -> Fate:
        try:
            fate = self._intake.take_one(pull_id, unit, reward, time, now, metric)
        except InvalidArgumentError:
            if not self._context.is_closed:  # The count of refusals may have become critical.
                self._health.announce()
            raise
        self._lifecycle.advance(now)
        if fate in _REFUSED:
            raise self._refusal(fate, pull_id, unit)
        return fate

    def report_in_turn(self, rewards: Rewards, now: int) -> list[Fate | StopruleError]:
        """What `report` would give or raise for each of the first rewards, if any. The rest are not taken."""
        fates = self._intake.take_in_turn(rewards, now)
        self._lifecycle.advance(now)
        ids, units = rewards.ids or [0] * len(fates), rewards.units or [""] * len(fates)
        return [self._refusal(fate, ids[at], units[at]) if fate in _REFUSED else fate for at, fate in enumerate(fates)]

    def _refusal(self, fate: Fate, pull_id: int, unit: str | None) -> StopruleError:
        if fate is Fate.UNKNOWN and unit:
            return NotFoundError(f"unit: experiment {self.identity.name!r} never enrolled {unit!r}")
        if fate is Fate.UNKNOWN:
            return NotFoundError(f"pull_id: experiment {self.identity.name!r} never issued pull {pull_id}")
        if fate is Fate.CONFLICT:
            return ConflictError(f"reward: pull {pull_id} already has another reward, which stands")
        return InvalidArgumentError("event_time", "is before the pull was issued, or out of range")

    def report_batch(self, rewards: Rewards, now: int) -> list[Fate]:
        fates = self._intake.take(rewards, now)
        self._lifecycle.advance(now)
        return fates

    def report_cohort(self, cohort: Cohort, now: int) -> Fate:
        if (fate := self._cohorts.take(cohort, now)) is Fate.ACCEPTED:
            self._lifecycle.advance(now)
        return fate

    def expire(self, ids: Sequence[int], now: int) -> list[Fate]:
        fates = self._expiry.expire(ids)
        self._lifecycle.advance(now)
        return fates

    # The clock

    def attend(self, now: int) -> None:
        """Do what has fallen due."""
        if not self._context.is_closed:
            self._expiry.expire_overdue(now)
            self._lifecycle.advance(now)

    def advance(self, now: int) -> None:
        """Go on folding, and expire nothing."""
        self._lifecycle.advance(now)

    def drop_held_rewards(self, now: int) -> None:
        self._intake.drop_held(now)

    # Steering

    def update(self, update: Update, now: int) -> None:
        with self._history.recording(Action.UPDATED):
            self._controls.update(update, now)
        self._steered(now)

    def set_paused(self, paused: bool, now: int) -> None:
        with self._history.recording(Action.PAUSED if paused else Action.RESUMED):
            self._controls.set_paused(paused, now)
        self._steered(now)

    def retire(self, arm: str, now: int, *, at_once: bool = False) -> None:
        with self._history.recording(Action.ARM_RETIRED, arm):
            changed = self._controls.retire(arm, now, at_once=at_once)
        if changed:
            self._steered(now)

    def add_arm(self, arm: str, now: int) -> None:
        with self._history.recording(Action.ARM_ADDED, arm):
            changed = self._controls.add_arm(arm, now)
        if changed:
            self._steered(now)

    def roll_out(self, arm: str, holdout: float, now: int, *, force: bool = False) -> None:
        with self._history.recording(Action.ROLLED_OUT, force=force):
            changed = self._controls.roll_out(arm, holdout, now, force=force)
        if changed:
            self._steered(now)

    def recount_overrides(self) -> None:
        """Some have been erased from the ledger."""
        with self._history.recording(Action.UPDATED):
            self.progress.steering.note_overrides(len(self.ledger.units.overrides()))

    def forget_segments(self, ids: Ints) -> None:
        """These pulls count as "other" from now on. The sums of folded epochs stay as they are."""
        if self.settings.segments and len(ids):
            with self.ledger.pulls.editing(ids) as pulls:
                pulls["segments"] = 0

    def cancel(self) -> None:
        self._lifecycle.cancel()

    def prune(self) -> None:
        with self._history.recording(Action.PRUNED):
            self._controls.prune()

    def _steered(self, now: int) -> None:
        self._health.examine()
        self._lifecycle.advance(now)
