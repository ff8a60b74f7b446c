"""One experiment in memory, and the steps that keep its progress and its ledger together."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Plan
from stoprule.policies.core.readings import Prospects
from stoprule.policies.core.results import Result
from stoprule.policies.design.share_limits import Limits
from stoprule.policies.monitoring.monitor import Monitor
from stoprule.policies.policy import Policy
from stoprule.server.machine.events import Event, Finished, Issued
from stoprule.server.machine.identity import NEVER, Identity, Timetable
from stoprule.server.machine.ledger import Ledger
from stoprule.server.machine.progress import Progress
from stoprule.server.machine.progress_parts import OpenEpoch
from stoprule.server.machine.pull_records import PullRecords, new_pulls, reward_column
from stoprule.wire.types.failures import FailedPreconditionError

MOST_EARLY_ARMS = 100
"""The sums of early rewards are written with every call, so an experiment with more arms does without them."""


class Experiment:
    """One thread has it at a time. Its pulls stay in the ledger, so its size does not grow with them."""

    def __init__(self, identity: Identity, ledger: Ledger, announce: Callable[[Event], None]) -> None:
        self.identity = identity
        self.ledger = ledger
        self.announce = announce
        self.progress = Progress()
        self.result: Result | None = None
        self.expiry_held_until = 0
        """The server's own hold, for a while after it starts."""
        self.folds_held_until = 0
        """The server's hold on folding, while more of a batch is to come."""
        self.must_yield: Callable[[], bool] = lambda: False
        """Whether other calls have waited long enough. Folding then stops early, and the experiment stays due."""
        self.columns = {name: reward_column(place) for place, name in enumerate(identity.settings.tracks)}
        """Where a pull holds the main reward, which goes by None, and each further metric."""
        self._estimates: dict[Monitor, tuple[Floats, Floats | None]] = {}
        self._overrides: tuple[int, Mapping[str, str]] = 0, {}
        self.refresh()
        self.plans: dict[int, Plan] = {}
        self.draws: dict[int, tuple[int, Ints]] = {}
        """For each stream of draws: the latest epoch's number, and its arms."""
        self.rehearsed: tuple[object, Prospects | None] = None, None
        """What the latest forecast was made from, and its prospects."""

    def adopt(self, progress: Progress, result: Result | None) -> None:
        """Take over stored progress, which another replica may have made."""
        known, self.progress, self.result = self.progress, progress, result
        if (progress.lessons, progress.folded) != (known.lessons, known.folded):
            self.forget()
            self.plans = {number: plan for number, plan in self.plans.items() if number >= progress.folded}
        if (progress.steering.added, progress.rollout) != (known.steering.added, known.rollout):
            self.refresh()
            self.plans.clear()
            self.draws.clear()

    def refresh(self) -> None:
        """Work out the settings and the timetable that are in force. A rollout has no budget, deadline or period."""
        self.settings = self.identity.settings.with_places(self.progress.steering.added)
        self.timetable = Timetable.of(self.identity)
        if self.progress.rollout:
            self.settings = replace(self.settings, max_pulls=None, period=None)
            self.timetable = replace(self.timetable, deadline=NEVER, period=0, stretch=0)

    def forget(self) -> None:
        """Have what was learned read again when it is next needed."""
        vars(self).pop("monitor", None)
        self._estimates.clear()

    @cached_property
    def monitor(self) -> Monitor:
        """The policy, and all that has been learned from the folded epochs."""
        return self.ledger.epochs.learned(self.progress.steering.added)

    @property
    def policy(self) -> Policy:
        return self.monitor.policy

    @property
    def learner(self) -> Monitor:
        """The monitor that the open epochs fold into."""
        return self.monitor.afresh or self.monitor

    def estimates(self, monitor: Monitor) -> tuple[Floats, Floats | None]:
        """Those of the monitor, or of one of its parts."""
        if monitor not in self._estimates:
            self._estimates[monitor] = monitor.estimates()
        return self._estimates[monitor]

    @property
    def baseline(self) -> float | None:
        """What a pull counts as until its main reward comes. None if early rewards are not followed."""
        return None if self.result or self.progress.rollout else self._baseline

    @cached_property
    def _baseline(self) -> float | None:
        settings = self.identity.settings
        if not settings.window or self.identity.policy_version < 2 or self.identity.places > MOST_EARLY_ARMS:
            return None
        if settings.reward.terms:  # No main reward ever comes.
            return None
        if not isinstance(settings.missing, str | None):
            return float(settings.missing)
        if settings.missing == "discard" or not settings.reward.is_bounded:
            return None
        return settings.reward.high if settings.goal.minimize else settings.reward.low

    @cached_property
    def salt(self) -> str:
        """Unlike the seed, it differs between experiments."""
        return hashlib.sha256(f"{self.identity.seed}:{self.identity.name}".encode()).hexdigest()[:16]

    def remember(self) -> None:
        """Store what has been learned so far."""
        self.ledger.epochs.save_learned(self.monitor)
        self.progress.note_lesson()
        self._estimates.clear()

    def plan_of(self, epoch: OpenEpoch) -> Plan:
        if epoch.number not in self.plans:
            self.plans[epoch.number] = self.ledger.epochs.plan(epoch.number)
        return self.plans[epoch.number]

    def add_epoch(self, plan: Plan) -> OpenEpoch:
        epoch = self.progress.open_epoch(plan.length)
        self.plans[epoch.number] = plan
        self.ledger.epochs.add(epoch.number, plan)
        return epoch

    def enrol(self, version: int, arms: Ints, now: int, **columns: object) -> range:
        """Record new pulls, whether the server drew their arms or a caller's hash did, and give their ids."""
        progress = self.progress
        number, epoch = progress.pulls + 1, progress.filling[version].number
        ids = progress.issue(self.identity, version, arms, now)
        places = np.arange(len(arms)) if len(arms) > 1 else 0
        columns |= {"id": ids.start + places, "number": number + places, "epoch": epoch, "issued": now, "arm": arms}
        columns["share"] = self.plan_of(progress.epoch(epoch)).shares[arms]
        self.ledger.pulls.add(new_pulls(len(arms), len(self.settings.metrics), **columns))
        if self.baseline is not None:
            progress.count_early_pulls(len(self.settings.arms), arms)
        self.announce(Issued(len(arms)))
        return ids

    def settle(self, pulls: PullRecords) -> None:
        self.progress.settle(pulls["arm"], pulls["epoch"])

    def rng(self, *purpose: int) -> np.random.Generator:
        """A generator that depends only on the seed and its purpose, so that no generator's state need be stored."""
        return np.random.default_rng(np.random.SeedSequence(self.identity.seed, spawn_key=purpose))

    def oldest_pending(self) -> int | None:
        """The id of the first pull that is pending."""
        progress = self.progress
        if progress.pending and len(found := self.ledger.pulls.first_pending(progress.oldest_id)):
            progress.note_oldest(int(found["id"][0]), int(found["number"][0]))
            return progress.oldest_id
        progress.note_oldest(progress.last_id + 1, progress.pulls + 1)
        return None

    def expiry_is_held(self, now: int) -> bool:
        return self.progress.steering.hold_expiry or now < self.expiry_held_until

    def is_enrolling(self, now: int) -> bool:
        """Whether it can ever take another pull."""
        return not self.is_closed and self.budget_left != 0 and now < self.timetable.deadline

    @property
    def is_closed(self) -> bool:
        """Whether it has its result, and measures no more."""
        return self.result is not None and not self.progress.measuring

    @property
    def last_abandoned(self) -> int:
        """The id of the last pull that came before a rollout, or 0."""
        return self.progress.rollout.last_id if self.progress.rollout else 0

    @property
    def idle_arms(self) -> list[int]:
        """The places that must get no traffic: the retired arms, and those that are vacant."""
        return [*self.progress.steering.retired, *range(len(self.settings.named_arms), len(self.settings.arms))]

    def check_running(self, *, or_measuring: bool = False) -> None:
        if self.is_closed if or_measuring else self.result:
            raise FailedPreconditionError(f"name: experiment {self.identity.name!r} has finished")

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
    def overrides(self) -> Mapping[str, str]:
        """They lapse when the experiment closes, as everyone then gets the answer."""
        if self.is_closed:
            return {}
        if self._overrides[0] != (edition := self.progress.steering.overrides_set):
            self._overrides = edition, self.ledger.units.overrides()
        return self._overrides[1]

    def roots(self, units: Sequence[str]) -> Sequence[str]:
        """The id that each unit goes by. If any id of a unit has a pull, this one has the earliest."""
        return self.ledger.units.roots(units) if self.progress.aliases else units

    def pull_ids(self, units: Sequence[str]) -> Ints:
        """The pull that takes each unit's rewards, or 0."""
        return self.ledger.units.ids(self.roots(units))

    @property
    def limits(self) -> Limits:
        return Limits.of(self.settings.arms, self.floors, self.caps, self.idle_arms)

    @property
    def latest_shares(self) -> Floats:
        progress, epochs = self.progress, self.ledger.epochs
        if rollout := progress.rollout:
            shares = np.zeros(len(self.settings.arms))
            shares[self.settings.shared_control or 0] = rollout.holdout
            shares[rollout.arm] = 1 - rollout.holdout
            return shares
        if progress.version and (plan := epochs.version(progress.version)):
            return plan.shares
        if progress.open:
            return self.plan_of(progress.open[-1]).shares
        return epochs.summary(progress.folded - 1).shares if progress.folded else np.zeros(len(self.settings.arms))

    @property
    def budget_left(self) -> int | None:
        return None if self.settings.max_pulls is None else max(0, self.settings.max_pulls - self.progress.pulls)

    @property
    def fallback_arm(self) -> str:
        """The arm to serve uncounted: that rolled out, the answer, the control or the best so far; none retired.

        Units that are kept outside the traffic must not follow the best so far, or an answer that switches nobody.
        """
        arms, retired = self.settings.named_arms, self.progress.steering.retired
        if self.progress.rollout:
            return arms[self.progress.rollout.arm]
        answer = arms.index(self.result.arm) if self.result and self.result.arm is not None else None
        control = self.settings.shared_control
        leader: int | None = self.progress.leader
        if self.traffic < 1:
            answer, leader = answer if self.is_closed else None, None
        choices = (answer, control, leader, *range(min(len(arms), len(retired) + 1)))
        return arms[next((arm for arm in choices if arm is not None and arm not in retired), 0)]

    def finish(self, result: Result, *, keep: bool = False) -> None:
        self.result = result
        if keep:
            self.progress.keep_measuring()
        else:
            self.close()
        self.announce(Finished(self.identity.name, result))

    def close(self) -> None:
        self.progress.close()
        self.plans.clear()
        self.draws.clear()
