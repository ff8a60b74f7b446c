"""One experiment in memory, and the steps that keep its progress and its ledger together."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Plan
from stoprule.policies.core.results import Result
from stoprule.policies.design.share_limits import Limits
from stoprule.policies.monitoring.monitor import Monitor
from stoprule.policies.policy import Policy
from stoprule.server.machine.events import Event, Finished, Issued
from stoprule.server.machine.identity import Identity, Timetable
from stoprule.server.machine.ledger import Ledger, PullRow
from stoprule.server.machine.progress import OpenEpoch, Progress
from stoprule.wire.types.failures import FailedPreconditionError


class Experiment:
    """Only the writer's thread touches it. Its pulls stay in the ledger, so its size does not grow with them."""

    def __init__(self, identity: Identity, ledger: Ledger, announce: Callable[[Event], None]) -> None:
        self.identity = identity
        self.settings = identity.settings
        self.timetable = Timetable.of(identity)
        self.ledger = ledger
        self.announce = announce
        self.progress = Progress()
        self.result: Result | None = None
        self.expiry_held_until = 0
        """The server's own hold, for a while after it starts."""
        self.plans: dict[int, Plan] = {}
        self.draws: dict[int, tuple[int, Ints]] = {}
        """For each stream of draws: the latest epoch's number, and its arms."""

    def adopt(self, progress: Progress, result: Result | None) -> None:
        """Take over stored progress, which another replica may have made."""
        if progress.folded != self.progress.folded:
            for name in ("monitor", "estimates"):
                vars(self).pop(name, None)
            self.plans = {number: plan for number, plan in self.plans.items() if number >= progress.folded}
        self.progress, self.result = progress, result

    @cached_property
    def monitor(self) -> Monitor:
        """The policy, and all that has been learned from the folded epochs."""
        return self.ledger.epochs.learned()

    @property
    def policy(self) -> Policy:
        return self.monitor.policy

    @cached_property
    def estimates(self) -> tuple[Floats, Floats | None]:
        return self.monitor.estimates()

    @cached_property
    def salt(self) -> str:
        """Unlike the seed, it differs between experiments."""
        return hashlib.sha256(f"{self.identity.seed}:{self.identity.name}".encode()).hexdigest()[:16]

    def remember(self) -> None:
        """Store what has been learned so far."""
        self.ledger.epochs.save_learned(self.monitor)
        vars(self).pop("estimates", None)

    def plan_of(self, epoch: OpenEpoch) -> Plan:
        if epoch.number not in self.plans:
            self.plans[epoch.number] = self.ledger.epochs.plan(epoch.number)
        return self.plans[epoch.number]

    def add_epoch(self, plan: Plan) -> OpenEpoch:
        epoch = self.progress.open_epoch(plan.length)
        self.plans[epoch.number] = plan
        self.ledger.epochs.add(epoch.number, plan)
        return epoch

    def enrol(self, version: int, arms: Sequence[int], now: int) -> range:
        """Record new pulls, whether the server drew their arms or a caller's hash did, and give their ids."""
        progress = self.progress
        number, epoch = progress.pulls + 1, progress.filling[version].number
        ids = progress.issue(self.identity, version, arms, now)
        self.ledger.pulls.add(ids.start, number, epoch, arms, now)
        self.announce(Issued(len(arms)))
        return ids

    def settle(self, pulls: Sequence[PullRow]) -> None:
        self.progress.settle([pull.arm for pull in pulls], [pull.epoch for pull in pulls])

    def rng(self, *purpose: int) -> np.random.Generator:
        """A generator that depends only on the seed and its purpose, so that no generator's state need be stored."""
        return np.random.default_rng(np.random.SeedSequence(self.identity.seed, spawn_key=purpose))

    def oldest_pending(self) -> PullRow | None:
        progress = self.progress
        pull = self.ledger.pulls.first_pending(progress.oldest_id) if progress.pending else None
        pull_id, number = (pull.id, pull.number) if pull else (progress.last_id + 1, progress.pulls + 1)
        progress.note_oldest(pull_id, number)
        return pull

    def expiry_is_held(self, now: int) -> bool:
        return self.progress.steering.hold_expiry or now < self.expiry_held_until

    def is_enrolling(self, now: int) -> bool:
        """Whether it can ever take another pull."""
        return not self.result and self.budget_left != 0 and now < self.timetable.deadline

    def check_running(self) -> None:
        if self.result:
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
    def limits(self) -> Limits:
        return Limits.of(self.settings.arms, self.floors, self.caps, self.progress.steering.retired)

    @property
    def latest_shares(self) -> Floats:
        progress, epochs = self.progress, self.ledger.epochs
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
        """The arm to serve uncounted: the answer, else the control, else the best so far; never a retired one."""
        arms, retired = self.settings.arms, self.progress.steering.retired
        answer = arms.index(self.result.arm) if self.result and self.result.arm is not None else None
        choices = (answer, self.settings.control, self.progress.leader, *range(min(len(arms), len(retired) + 1)))
        return arms[next((arm for arm in choices if arm is not None and arm not in retired), 0)]

    def finish(self, result: Result) -> None:
        self.result = result
        self.progress.finish()
        self.plans.clear()
        self.draws.clear()
        self.announce(Finished(self.identity.name, result))
