"""One experiment in memory, and the chores that all its transitions share."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Plan
from stoprule.policies.core.results import Result
from stoprule.policies.design.share_limits import Limits
from stoprule.policies.monitoring.monitor import Monitor
from stoprule.policies.policy import Policy
from stoprule.server.machine.events import Event, Finished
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
        """Queue an epoch behind all others: they fold in this order."""
        epoch = OpenEpoch(self.progress.folded + len(self.progress.open), plan.length)
        self.progress.open.append(epoch)
        self.plans[epoch.number] = plan
        self.ledger.epochs.add(epoch.number, plan)
        return epoch

    def epoch(self, number: int) -> OpenEpoch:
        return self.progress.open[number - self.progress.folded]

    def stop_filling(self, *, whole: bool) -> None:
        """Let no more pulls join the open epochs. They are not whole if their rewards may have prompted this."""
        for filling in self.progress.filling.values():
            self.epoch(filling.number).whole = whole
        self.progress.filling.clear()

    def settle(self, pulls: Sequence[PullRow]) -> None:
        """Count these pulls as no longer pending."""
        progress = self.progress
        progress.pending -= len(pulls)
        for arm, count in Counter(map(attrgetter("arm"), pulls)).items():
            if left := progress.pending_by_arm.pop(arm) - count:
                progress.pending_by_arm[arm] = left
        if not self.result:
            for number, count in Counter(map(attrgetter("epoch"), pulls)).items():
                self.epoch(number).pending -= count

    def rng(self, *purpose: int) -> np.random.Generator:
        """A generator that depends only on the seed and its purpose, so that no generator's state need be stored."""
        return np.random.default_rng(np.random.SeedSequence(self.identity.seed, spawn_key=purpose))

    def oldest_pending(self) -> PullRow | None:
        progress = self.progress
        pull = self.ledger.pulls.first_pending(progress.oldest_id) if progress.pending else None
        progress.oldest_id = pull.id if pull else progress.last_id + 1
        progress.oldest_number = pull.number if pull else progress.pulls + 1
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
        self.progress.open.clear()
        self.progress.filling.clear()
        self.progress.due = None
        self.plans.clear()
        self.draws.clear()
        self.announce(Finished(self.identity.name, result))
