"""Guardrails that must hold in each segment, and the warning that an arm harms one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np

from stoprule.policies import BeatsControl, Binary, Continuous, NoWorseThan, RewardModel, Spread
from stoprule.policies.core.epochs import Epoch, Periods
from stoprule.policies.core.tracks import MAIN, Segment, Track
from stoprule.policies.design.design import Design
from stoprule.policies.design.weeks import by_weeks
from stoprule.policies.registry import create_policy
from stoprule.policies.segments.monitor import SegmentMonitor
from stoprule.policies.segments.warnings import HARMED
from stoprule.policies.simulation.distributions import World
from stoprule.policies.summaries import with_segment_sums
from tests.support.driver import Driver

BY, TOLERANCE, USERS = 0.01, 0.005, 50_000
EACH = NoWorseThan("old", BY, TOLERANCE, each="device")
MOBILE = Track(None, Segment("device", "mobile"))


@dataclass(frozen=True)
class Guarded:
    """The new arm is well ahead overall. Among mobile users it is, on average over their pulls, a hair past a limit."""

    name: str
    shares: Sequence[float] = (0.25,)
    swings: Sequence[float] = (0,)
    """For each day of a cycle: the mobile users' part of the traffic, and how their lift differs from its average."""
    reward: RewardModel = Binary()  # noqa: RUF009
    steady: bool = False
    clears: bool = False
    """Whether the limit is the tolerance, so that "none" is the wrong answer. Otherwise "new" is."""
    lengths: Sequence[int] = (1, 4, 2, 5, 2)
    """The days in each epoch, from a Monday. Those of one epoch are alike."""

    def is_wrong(self, rng: np.random.Generator) -> bool:
        asked = {"goal": BeatsControl("old"), "guardrail": EACH, "segments": {"device": ["mobile"]}}
        design = Design(arms=("old", "new"), reward=self.reward, steady=self.steady, **asked)
        policy, even = create_policy(design if self.steady else by_weeks(design)), np.full(2, 0.5)
        limit = -BY + (TOLERANCE + 1e-9 if self.clears else -1e-9) - np.average(self.swings, weights=self.shares)
        for length, end in zip(self.lengths, accumulate(self.lengths), strict=True):
            share, swing = (own[(end - 1) % len(own)] for own in (self.shares, self.swings))
            counts = rng.multinomial(length * USERS, np.outer([share, 1 - share], even).ravel()).reshape(2, 2)
            mobile = self._world(design, 0.1 + share / 5, limit + swing).tally(counts[0], rng)
            rest = self._world(design, 0.1, 0.05).tally(counts[1], rng)
            epoch = replace(Epoch.empty(even), closes=None if self.steady or end % 7 else Periods())
            policy.fold(epoch.with_sums(MAIN, mobile + rest, epoch.missing).with_sums(MOBILE, mobile, epoch.missing))
            if verdict := policy.verdict():
                return (verdict.arm is None) == self.clears
        return False

    def _world(self, design: Design, base: float, lift: float) -> World:
        means = {"old": base, "new": base + lift}
        return World(design, means if self.reward.is_binary else {arm: Spread(own, 0.3) for arm, own in means.items()})


WEEKEND = {"shares": (0.1,) * 5 + (0.6,) * 2, "swings": (0.06,) * 5 + (0,) * 2}
GUARDED = (
    Guarded("A quarter of the traffic, at the limit"),
    Guarded("The same, with steady means", steady=True),
    Guarded("The same, at the tolerance", clears=True),
    Guarded("2% of the traffic, at the limit", (0.02,)),
    Guarded("The same, for `Continuous`", (0.02,), reward=Continuous()),
    Guarded("10% on weekdays, when it does well, and 60% at weekends", **WEEKEND),
    Guarded("The same, for `Continuous`", **WEEKEND, reward=Continuous()),
)


@dataclass(frozen=True)
class Harmless:
    """Five attributes have 20 values each, of uneven sizes and means. No arm differs from the control anywhere."""

    name: str
    splits: Sequence[Sequence[float]] = ((0.5, 0.5),)
    """For each day of a cycle."""
    reward: RewardModel = Binary()  # noqa: RUF009
    days: int = 7

    @cached_property
    def design(self) -> Design:
        arms, values = tuple(map(str, range(len(self.splits[0])))), list(map(str, range(20)))
        segments = dict.fromkeys("abcde", values)
        return by_weeks(Design(arms=arms, goal=BeatsControl("0"), reward=self.reward, segments=segments))

    def warns(self, rng: np.random.Generator) -> bool:
        design, users = self.design, USERS // 10
        monitor = SegmentMonitor(design)
        for day in range(self.days):
            shares = np.array(self.splits[day % len(self.splits)])
            indexes = (20 * rng.random((5, users)) ** 2).astype(np.int64)
            rewards = 1.0 * (rng.random(users) < 0.05 + indexes[0] / 200 + 0.05 * (day % 7 > 4))
            if not self.reward.is_binary:
                rewards *= rng.lognormal(3, 1, users)
            places, pulled = indexes + 21 * np.arange(5)[:, None], rng.choice(len(shares), users, p=shares)
            monitor.fold(with_segment_sums(design, Epoch.empty(shares), None, places, pulled, rewards, None), [None])
            if monitor.harmed.any():
                return True
        return False


HARMLESS = (
    Harmless("100 segments"),
    Harmless("The same, with three arms whose shares move", ((0.4, 0.3, 0.3), (0.45, 0.45, 0.1), (0.45, 0.1, 0.45))),
    Harmless("The same, for revenue at 80:20", ((0.8, 0.2),), Continuous()),
)


class Week(NamedTuple):
    """How the experiment stood after its first week. One with a guardrail then runs on, for its `arm`."""

    warned: bool
    answered: bool
    arm: str | None


def mobile_case(guardrail: NoWorseThan | None, rng: np.random.Generator) -> Week:
    """Of 5,000 users a day, a quarter are mobile and fall from 10% to 7%. The others rise to 12.5%.

    It runs through the state machine, with the default settings, in a batch every six hours.
    """
    asked = {"goal": BeatsControl("old"), "guardrail": guardrail, "segments": {"device": ["mobile", "desktop"]}}
    driver = Driver(arms=("old", "new"), reward=Binary(), seed=int(rng.integers(2**31)), **asked)

    def serve_a_week() -> None:
        for _ in takewhile(lambda _: not driver.result, range(7 * 4)):
            mobile = rng.random(1_250) < 0.25
            units = [f"{driver.now}-{user}" for user in range(1_250)]
            batch = driver.next_for_units(units, segments={"device": np.where(mobile, "mobile", "desktop").tolist()})
            rates = np.where(np.array(batch.arms) == "new", np.where(mobile, 0.07, 0.125), 0.1)
            driver.report_batch(batch.ids, (1.0 * (rng.random(1_250) < rates)).tolist())
            driver.wait(timedelta(hours=6))

    serve_a_week()
    status = driver.status()
    while guardrail and not driver.result:
        serve_a_week()
    warned = HARMED in {warning.code for warning in status.warning_details}
    return Week(warned, bool(status.result), driver.result and driver.result.arm)
