"""Experiments with guardrails: the audit's cases, and what a joint decision costs beside its peers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Goal, Metric, NoWorseThan
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch, Situation, Tally, TrackSums
from stoprule.policies.core.tracks import Track
from stoprule.policies.design.design import Design
from stoprule.policies.design.sums import Sums
from stoprule.policies.design.truth import is_false
from stoprule.policies.registry import create_policy
from tests.support.driver import Driver

DELTA, GIVE_UP = 0.05, 3_000_000


class Ending(NamedTuple):
    pulls: int
    wrong: bool


@dataclass(frozen=True)
class Guarded:
    """Binary metrics, and one guardrail that all the further ones have. The control is "0"."""

    name: str
    goal: Goal
    rates: Sequence[float]
    guardrail: Goal
    further: Sequence[Sequence[float]]
    correlated: bool = False
    """One draw decides all of a user's further metrics."""
    shortest_epoch: int = 1

    def design(self, policy: str = "auto") -> Design:
        metrics = {str(place): Metric(Binary(), self.guardrail) for place in range(len(self.further))}
        arms = tuple(map(str, range(len(self.rates))))
        return Design(arms=arms, goal=self.goal, reward=Binary(), delta=DELTA, policy=policy, metrics=metrics)

    @cached_property
    def means(self) -> dict[str | None, Floats]:
        return {None: np.array(self.rates)} | {str(place): np.array(own) for place, own in enumerate(self.further)}

    def hits(self, count: Ints, rng: np.random.Generator) -> Ints:
        """By metric, with the main reward first, and by arm."""
        rates = np.array([self.rates, *self.further])
        if not self.correlated:
            return rng.binomial(count, rates)
        draws = [rng.random(pulls) for pulls in count]
        further = [[(own < rate).sum() for own, rate in zip(draws, row, strict=True)] for row in rates[1:]]
        return np.array([rng.binomial(count, rates[0]), *further])

    def ending(self, pulls: int, arm: int | None) -> Ending:
        return Ending(
            pulls,
            is_false(
                self.design(), {Track(name): own for name, own in self.means.items()}, None if arm is None else str(arm)
            ),
        )


def at_the_limits() -> Iterator[Guarded]:
    """The goal is plainly met, so the guardrails decide. Their tolerance is wide, so that runs are short."""
    goal, guardrail = BeatsControl("0", tolerance=0.1), NoWorseThan("0", 0.15, 0.15, minimize=True)
    safe, on_the_bar, just_safe = 0.1, 0.45, 0.3 - 1e-6
    for arms in (1, 3):
        for count, correlated in ((1, False), (5, False), (5, True)):
            name = f"{arms} | {count}{', correlated' * correlated}"
            # A wrong arm needs only the one broken guardrail to pass, and a wrong "none" needs any one to fail.
            broken = [[0.3, *[on_the_bar] * arms], *[[0.3, *[safe] * arms]] * (count - 1)]
            clear = [[0.3, just_safe, *[on_the_bar] * (arms - 1)]] * count
            for what, further in (("One guardrail on its bar", broken), ("One arm just clears them all", clear)):
                yield Guarded(f"{what} | {name}", goal, [0.2, *[0.7] * arms], guardrail, further, correlated, 60 * arms)
    unsafe = [[0.3, on_the_bar, just_safe, safe]]
    yield Guarded(
        "The best arm is unsafe | 3 | 1", BestArm(0.15), [0.2, 0.8, 0.5501, 0.4], guardrail, unsafe, False, 200
    )


SHIP_DECISIONS = tuple(
    Guarded(name, BeatsControl("0", tolerance=0.005), rates, NoWorseThan("0", 0.01, 0.005, minimize=True), [refunds])
    for name, rates, refunds in (
        ("Ten variants; of the two at 6%, one doubles refunds", (0.05, *[0.048] * 8, 0.06, 0.06), (*[0.02] * 10, 0.04)),
        ("One variant at 6%, with the same refunds", (0.05, 0.06), (0.02, 0.02)),
        ("One variant at 6% that doubles refunds", (0.05, 0.06), (0.02, 0.04)),
    )
)


def run_policy(name: str, case: Guarded, rng: np.random.Generator) -> Ending:
    policy, nothing, pulls = create_policy(case.design(name)), np.zeros(len(case.rates), dtype=np.int64), 0
    while not (verdict := policy.verdict()):
        plan = policy.plan(Situation(rng, 1.0 * nothing, GIVE_UP, nothing > 0))
        assert plan, "no arm is retired"
        count = rng.multinomial(max(plan.length, case.shortest_epoch), plan.shares)
        hits = case.hits(count, rng)
        means = hits / np.maximum(count, 1)
        main, *further = (Tally(count, mean, (count - own) * mean) for mean, own in zip(means, hits, strict=True))
        tracks = {Track(str(place)): TrackSums(tally, nothing) for place, tally in enumerate(further)}
        policy.fold(Epoch(plan.shares, main, nothing, tracks=tracks))
        pulls += int(count.sum())
    return case.ending(pulls, verdict.arm)


def add_arms_when_it_looks_poor(rng: np.random.Generator) -> Ending:
    """Every arm is on the bar. Whenever none so far looks above it, another is added, and gets all the traffic."""
    driver, arms = Driver(arms=["0"], goal=AboveThreshold(0.4, 0.05), reward=Binary(), max_arms=8), ["0"]
    for day in range(24):
        hits = int(rng.binomial(100, 0.4))
        driver.report_cohort(str(day), dict.fromkeys(arms, 0) | {arms[-1]: 1}, {arms[-1]: Sums(100, hits)})
        if driver.result:
            break
        if len(arms) < 8 and driver.experiment.monitor.totals.mean[len(arms) - 1] <= 0.4:
            arms.append(str(len(arms)))
            driver.add_arm(arms[-1])
    return Ending(driver.progress.pulls.issued, bool(driver.result and driver.result.arm))


def growthbook(case: Guarded, rng: np.random.Generator) -> Ending:
    """Its sequential intervals at an even split, with Bonferroni's correction for the arms but not for the metrics."""
    from benchmarks.peers import FIRST_LOOK, GROWTH, lift_intervals  # The audit does without gbstats.

    arms = len(case.rates)
    count, hits = np.zeros(arms, dtype=np.int64), np.zeros((2, arms), dtype=np.int64)
    while True:
        added = rng.multinomial(max(FIRST_LOOK * arms, int(GROWTH * count.sum())), np.full(arms, 1 / arms))
        count, hits = count + added, hits + case.hits(added, rng)
        if not hits.all():
            continue
        (low, high), (least, most) = (lift_intervals(count, own, 0, DELTA) for own in hits)
        if (passed := (low > 0) & (most < -case.guardrail.margin)).any():
            return case.ending(int(count.sum()), 1 + int(passed.argmax()))
        if ((high < case.goal.tolerance) | (least > -case.guardrail.margin - case.guardrail.tolerance)).all():
            return case.ending(int(count.sum()), None)


def fixed_horizon(case: Guarded, rng: np.random.Generator) -> Ending:
    """One look, after enough pulls for the same claim at the same delta. It is told the controls' variances."""
    rivals = len(case.rates) - 1
    level = DELTA if rivals == 1 else DELTA / 2
    to_pass, to_miss = (-NormalDist().inv_cdf(tail) for tail in (level / max(rivals - 1, 1), level / 2))
    rates, tolerances = (
        np.array([case.rates[0], case.further[0][0]]),
        np.array([case.goal.tolerance, case.guardrail.tolerance]),
    )
    each = math.ceil((2 * rates * (1 - rates) * ((to_pass + to_miss) / tolerances) ** 2).max())
    means = case.hits(np.full(rivals + 1, each), rng) / each
    gaps = np.array([means[0] - means[0, 0], means[1, 0] - means[1] - case.guardrail.margin])[:, 1:]
    passed = (gaps > (tolerances * to_pass / (to_pass + to_miss))[:, None]).all(axis=0)
    return case.ending(each * (rivals + 1), 1 + int(passed.argmax()) if passed.any() else None)
