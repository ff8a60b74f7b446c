"""What the parts of one experiment share: its stored state, and the settings that are in force."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.faults import Kind
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.design.weeks import by_weeks, can_have_weeks
from stoprule.server.machine.events import Changed, Event, Finished
from stoprule.server.machine.health.records import Amount, Cell, FaultSums
from stoprule.server.machine.identity import NEVER, Identity, Timetable
from stoprule.server.machine.ledger import Ledger
from stoprule.server.machine.progress import Progress
from stoprule.server.machine.pull_records import PullRecords, PullState, locate
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.history import Action, Values
from stoprule.wire.types.status import State

PLANNING, DRAWING, ENTERING, FORECASTING = range(4)
"""The purposes of an experiment's generators."""
_FINEST_DELAY = 32
"""The first band of a fault's delay is this many times shorter than the time for which a pull stays pending."""


class Context:
    def __init__(self, identity: Identity, ledger: Ledger, announce: Callable[[Event], None]) -> None:
        self.identity, self.ledger, self.announce = identity, ledger, announce
        self.progress = Progress()
        self.result: Result | None = None
        self.expiry_held_until = 0
        """The server's own hold, for a while after it starts."""
        self.folds_held_until = 0
        """The server's hold on folding, while more of a batch is to come."""
        self.must_yield: Callable[[], bool] = lambda: False
        """Whether other calls have waited long enough. Folding then stops early, and the experiment stays due."""
        self.refresh()

    def adopt(self, progress: Progress, result: Result | None) -> None:
        self.progress, self.result = progress, result
        self._note_stage()

    def refresh(self) -> None:
        """Work out the settings and the timetable that are in force. A rollout has no budget, deadline or period."""
        given = self.identity.settings.with_places(self.progress.steering.added)
        self.design = self.settings = by_weeks(given) if self.progress.standing.weekly else given
        """`design` is what the evidence runs on, also after a rollout."""
        self.timetable = Timetable.of(self.identity, self.settings)
        if self.progress.steering.rollout:
            self.settings = replace(self.settings, max_pulls=None, period=None)
            self.timetable = replace(self.timetable, deadline=NEVER, period=0, stretch=0, reads=0)
        self._note_stage()

    def record(self, action: Action, before: Values, after: Values, *, by_caller: bool = True) -> None:
        """Add an entry to the history. Call it once for each real change, and put no unit's id in the values."""
        self.announce(Changed(self.identity.name, action, before, after, by_caller))

    def finish(self, result: Result, *, keep: bool) -> None:
        cancelled = result.outcome is Outcome.CANCELLED
        ending = {"state": State.FINISHED.value, "outcome": result.outcome.value, "pulls": int(result.pulls)}
        if result.arm is not None:
            ending["arm"] = result.arm
        action = Action.CANCELLED if cancelled else Action.FINISHED
        self.record(action, {"state": self.state.value}, ending, by_caller=cancelled)
        self.result = result
        if keep:
            self.progress.keep_measuring()
        else:
            self.progress.close()
        self._note_stage()
        self.announce(Finished(self.identity.name, result))

    def close(self) -> None:
        self.progress.close()
        self._note_stage()

    def _note_stage(self) -> None:
        self.is_closed = self.result is not None and not self.progress.steering.measuring
        """Whether it has its result, and measures no more."""
        self.baseline = None if self.result else self.identity.baseline
        """None if early rewards are not followed, or no longer."""

    @cached_property
    def salt(self) -> str:
        """Unlike the seed, it differs between experiments."""
        return hashlib.sha256(f"{self.identity.seed}:{self.identity.name}".encode()).hexdigest()[:16]

    def rng(self, *purpose: int) -> np.random.Generator:
        """A generator that depends only on the seed and its purpose, so that no generator's state need be stored."""
        return np.random.default_rng(np.random.SeedSequence(self.identity.seed, spawn_key=purpose))

    def expiry_is_held(self, now: int) -> bool:
        return self.progress.steering.hold_expiry or now < self.expiry_held_until

    def overdue(self, now: int) -> int:
        """A pull that was issued by this time is due to expire. It is -1 if nothing expires now."""
        return now - self.timetable.patience if self.timetable.window and not self.expiry_is_held(now) else -1

    def note_faults(
        self, kind: Kind, metric: str | None, amount: Amount, pulls: PullRecords, values: Floats, now: int
    ) -> None:
        """Each value is of the pull at the same place. With a period, a pull weighs the inverse of its share."""
        patience, epochs, faults = self.timetable.patience, self.progress.epochs, []
        served = pulls["state"] != PullState.RELEASED
        columns = (pulls[name][served].tolist() for name in ("arm", "epoch", "issued", "share"))
        within = self._guarded_places(pulls.compress(served), kind, metric)
        for arm, epoch, issued, share, value, places in zip(*columns, values[served].tolist(), within, strict=True):
            weight = 1 / share if self.progress.clock.calendar and share > 0 else 1.0
            delay = max(0, now - issued - patience) if patience else 0
            band = (delay * _FINEST_DELAY // patience + 1).bit_length() if delay else 0
            squared = weight**2, weight**2 * value, (weight * value) ** 2
            sums = FaultSums(weight, weight * value, squared, delay, epoch)
            for place in (None, *places):
                faults.append((Cell(kind.value, metric or "", arm, amount.value, band, segment=place), sums))
        closings = [epoch.number for epoch in epochs.open if not epoch.length] if faults else []
        self.progress.faults.add(faults, folded=epochs.folded, unfolded=len(epochs.open), closings=closings)

    def _guarded_places(self, pulls: PullRecords, kind: Kind, metric: str | None) -> list[set[int]]:
        """For each pull, those of its segments whose guardrails the fault bears on. A crossed pull bears on all."""
        guarded = self.settings.guarded_places
        if not (wanted := set[int]().union(*guarded.values()) if kind == Kind.CROSSED else guarded.get(metric)):
            return [set()] * len(pulls)
        return [wanted.intersection(own) for own in self.settings.segmentation.locate(pulls["segments"]).T.tolist()]

    def note_crossed(self, ids: Ints, now: int) -> None:
        """Each of these pulls tells nothing of its arm. One that is named twice may tell of another arm instead."""
        if len(ids) and not self.result:
            pulls = self.ledger.pulls.find(ids)
            pulls = pulls.take((places := locate(pulls["id"], ids))[places >= 0])
            self.note_faults(Kind.CROSSED, None, Amount.UNKNOWN, pulls, np.zeros(len(pulls)), now)

    def check_running(self, *, or_measuring: bool = False) -> None:
        if self.is_closed if or_measuring else self.result:
            raise FailedPreconditionError(f"name: experiment {self.identity.name!r} has finished")

    def is_enrolling(self, now: int) -> bool:
        """Whether it can ever take another pull."""
        return not self.is_closed and self.budget_left != 0 and now < self.timetable.deadline

    @property
    def may_get_weeks(self) -> bool:
        """Whether it would have whole weeks if its first pull, which has yet to come, showed it to be on people."""
        if self.progress.pulls.issued or self.result or not self.identity.traits.keeps_weeks_whole:
            return False
        steered = {"weights": self.weights, "floors": self.floors, "caps": self.caps}
        return not self.settings.period and can_have_weeks(
            self.settings, **({} if self.progress.steering.retired else steered)
        )

    @property
    def idle_arms(self) -> list[int]:
        """The places that must get no traffic: the retired arms, and those that are vacant."""
        return [*self.progress.steering.retired, *range(len(self.settings.named_arms), len(self.settings.arms))]

    @property
    def state(self) -> State:
        if self.result:
            return State.FINISHED
        return State.PAUSED if self.progress.steering.paused else State.RUNNING

    @property
    def budget_left(self) -> int | None:
        budget = self.settings.max_pulls
        return None if budget is None else max(0, budget - self.progress.pulls.issued)

    @property
    def last_abandoned(self) -> int:
        """The id of the last pull that came before a rollout, or 0."""
        return rollout.last_id if (rollout := self.progress.steering.rollout) else 0

    @property
    def weights(self) -> Mapping[str, float] | None:
        return self.progress.steering.weights or self.settings.weights

    @property
    def floors(self) -> Mapping[str, float]:
        return self.settings.floors if (floors := self.progress.steering.floors) is None else floors

    @property
    def caps(self) -> Mapping[str, float]:
        return self.settings.caps if (caps := self.progress.steering.caps) is None else caps

    @property
    def traffic(self) -> float:
        return self.settings.traffic if (traffic := self.progress.steering.traffic) is None else traffic

    @property
    def fallback_arm(self) -> str:
        """The arm to serve uncounted: that rolled out, the answer, the control or the best so far; none retired.

        Units that are kept outside the traffic must not follow the best so far, or an answer that switches nobody.
        """
        arms, steering = self.settings.named_arms, self.progress.steering
        if steering.rollout:
            return arms[steering.rollout.arm]
        answer = arms.index(self.result.arm) if self.result and self.result.arm is not None else None
        leader: int | None = self.progress.standing.leader
        if self.traffic < 1 or self.settings.layer:
            answer, leader = answer if self.is_closed else None, None
        choices = (answer, self.settings.shared_control, leader, *range(min(len(arms), len(steering.retired) + 1)))
        return arms[next((arm for arm in choices if arm is not None and arm not in steering.retired), 0)]
