"""What a user would pick instead, for binary rewards and the goals `BestArm` and `BeatsControl`."""

import math
from collections.abc import Iterator
from statistics import NormalDist, fmean

import numpy as np
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import ProportionStatistic

from benchmarks.cases import Case
from benchmarks.running import Ending
from benchmarks.tapes import Tapes
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.design.goals import Contest

FIRST_LOOK = 100
"""The pulls of each arm before a sequential method first looks at its data."""
GROWTH = 0.03
"""It looks again when the pulls have grown by this part."""
GIVE_UP = 2_000_000
SURE, DRAWS = 0.95, 1_000


def growthbook(case: Case, tapes: Tapes, rng: np.random.Generator) -> Ending:
    """Its sequential intervals for absolute differences, at their default tuning, with Bonferroni's correction."""
    arms, tolerance = len(case.means), case.goal.tolerance
    for length in _looks(tapes):
        tapes.read(rng.multinomial(length, np.full(arms, 1 / arms)))
        if not tapes.hits.all():  # It gives no interval against a mean of 0.
            continue
        base = int(np.argmax(tapes.hits / tapes.count)) if case.goal.contest is Contest.FIELD else 0
        others = [arm for arm in range(arms) if arm != base]
        low, high = lift_intervals(tapes.count, tapes.hits, base, case.delta)
        if case.goal.contest is Contest.BAR and low.max() > 0:
            return Ending(tapes.pulls, True, str(others[low.argmax()]))
        if high.max() < tolerance:
            return _choose(case, tapes, base)
    return Ending(tapes.pulls, False)


def lift_intervals(count: Ints, hits: Ints, base: int, delta: float) -> Floats:
    """GrowthBook's low and high ends for each other arm's lift over `base`."""
    config = SequentialConfig(difference_type="absolute", alpha=delta / (len(count) - 1))
    seen = [ProportionStatistic(n=n, sum=x) for n, x in zip(count.tolist(), hits.tolist(), strict=True)]
    tests = [SequentialTwoSidedTTest(seen[base], own, config) for arm, own in enumerate(seen) if arm != base]
    return np.transpose([test.confidence_interval for test in tests])


def thompson(case: Case, tapes: Tapes, rng: np.random.Generator) -> Ending:
    """Uniform priors, stopped when one arm is the best with posterior probability 95%."""
    arms = len(case.means)
    chances = np.full(arms, 1 / arms)
    for length in _looks(tapes):
        tapes.read(rng.multinomial(length, chances))
        draws = rng.beta(1 + tapes.hits, 1 + tapes.count - tapes.hits, (DRAWS, arms))
        chances = np.bincount(draws.argmax(axis=1), minlength=arms) / DRAWS
        if chances.max() >= SURE:
            return _choose(case, tapes, int(chances.argmax()))
    return Ending(tapes.pulls, False)


def fixed_horizon(case: Case, tapes: Tapes, _: np.random.Generator) -> Ending:
    """One look, after enough pulls for the same claim at the same delta. It is told the true variance."""
    rivals, tolerance, rate = len(case.means) - 1, case.goal.tolerance, fmean(case.means)
    if case.goal.contest is Contest.FIELD:
        to_win, to_miss = 0.0, _z(case.delta / rivals)
    else:
        level = case.delta if rivals == 1 else case.delta / 2
        to_win, to_miss = _z(level / max(rivals - 1, 1)), _z(level)
    each = math.ceil(2 * rate * (1 - rate) * ((to_win + to_miss) / tolerance) ** 2)
    means = tapes.read(np.full(rivals + 1, each)) / each
    best = int(means.argmax())
    return _choose(case, tapes, best if means[best] - means[0] > tolerance * to_win / (to_win + to_miss) else 0)


def _looks(tapes: Tapes) -> Iterator[int]:
    yield FIRST_LOOK * len(tapes.count)
    while tapes.pulls < GIVE_UP:
        yield int(GROWTH * tapes.pulls)


def _choose(case: Case, tapes: Tapes, arm: int) -> Ending:
    """Choosing the control is the answer "none"."""
    return Ending(tapes.pulls, True, None if arm == case.design().control else str(arm))


def _z(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)
