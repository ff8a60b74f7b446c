"""One metric's tests in many projected runs at once. Each is a z-score, against the boundary that its bets imply."""

import math

import numpy as np

from stoprule.policies.betting.bets.stakes import Grid
from stoprule.policies.betting.forecast.posterior import fair_means, plausible_means
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.betting.tests.table import BELOW
from stoprule.policies.core.arrays import Bools, Floats, Ints

_PULLS = np.geomspace(0.1, 1e13, 57)
"""The amounts of data at which the boundary is worked out."""
_NO_PULLS = 1e-6


class ZScores:
    """Its arrays have the axes (run, arm), after one for the kind of test where they need it."""

    def __init__(self, tests: BarTests | FieldTests, arms: Ints, runs: int, rng: np.random.Generator) -> None:
        """Only these `arms` take part. The control is among them, if there is one."""
        known, grid, goal = tests.bets.known, tests.bets.grid, tests.design.goal
        threshold = None if goal.threshold is None else goal.sign * goal.threshold
        count, means = known.past.totals.count, fair_means(known, threshold)
        self.tests, self._rng, self._runs = tests, rng, np.arange(runs)[:, None]
        typical = float(count * known.ready @ known.variance / (count @ known.ready))
        self._variance = np.where(known.ready, known.variance, typical)[arms]
        self._gaps = _gaps(tests, typical, float(count @ means) / known.seen)
        self._truth = plausible_means(
            tests.bets, threshold, typical, 2 * self._gaps[0] / math.sqrt(typical), arms, runs, rng
        )
        self.count: Floats = np.tile(count[arms] + _NO_PULLS, (runs, 1))
        self.means: Floats = np.tile(means[arms], (runs, 1))
        kinds = slice(None) if isinstance(tests, BarTests) else slice(-1, None)
        self._weights, self._bounds = tests.nulls.weights[:, kinds, None], tests.nulls.bounds[kinds, None]

        base, now, thresholds, self.decided = _standing(tests, arms)
        self.base: Ints = np.full((runs, 1), base)
        """The place of the arm that the others are measured against in each run."""
        self.excess, self.noise = self._compare()
        ideal = grid.mix(self._gaps * (self.excess[:, :1, :, None] - self._gaps / 2) / self.noise[:, :1, :, None])
        # The real bets have won somewhat more or less than the sums suggest. With a period they lag behind the sums.
        luck = (now[:, None] - ideal) * (np.arange(len(arms)) != base) * (not tests.design.period)
        usual = float(np.median(thresholds))
        self._further = 2 * (thresholds[:, None] - usual - luck)
        self._log_information = np.log(_PULLS / typical)
        self._boundary = _boundary(self._gaps, grid, usual, _PULLS / typical) ** 2

    def step(self, pulls: Floats) -> Bools:
        """Add these pulls, and say which nulls are rejected. The last kind of test is the one that puts an arm out."""
        errors = np.sqrt(pulls * self._variance) * self._rng.standard_normal(pulls.shape)
        self.count += pulls
        self.means += (pulls * (self._truth - self.means) + errors) / self.count
        before, (self.excess, self.noise) = self.noise, self._compare()
        needed = np.interp(-np.log(self.noise), self._log_information, self._boundary) + self._further
        # The real test also looks within the step, which is worth this much (Siegmund's correction).
        looks = 0 if self.tests.design.period else 0.58 * np.sqrt(np.maximum(1 - self.noise / before, 0))
        return np.asarray(self.scores + looks >= np.sqrt(np.maximum(needed, 1)))

    @property
    def scores(self) -> Floats:
        return np.asarray(self.excess / np.sqrt(self.noise))

    def follow_leader(self, live: Bools) -> None:
        """Measure against the best of these arms, or the k-th best. One with few pulls must look better by more."""
        marked = self.means - np.sqrt(self._variance / self.count)
        best_first = np.argsort(np.where(live, -marked, np.inf), axis=1, kind="stable")
        self.base = best_first[:, [min(self.tests.design.count, live.shape[1]) - 1]]

    def _compare(self) -> tuple[Floats, Floats]:
        """By how much each null is broken, and the variance of that."""
        errors = self._variance / self.count
        excess, noise = self._weights[0] * self.means - self._bounds, self._weights[0] ** 2 * errors
        if len(self._weights) > 1:
            excess = excess + self._weights[1] * self.means[self._runs, self.base]
            noise = noise + self._weights[1] ** 2 * errors[self._runs, self.base]
        return excess, noise


def _standing(tests: BarTests | FieldTests, arms: Ints) -> tuple[int, Floats, Floats, Bools]:
    """The base's place or -1, and by kind and arm the log-wealths, their thresholds, and whether they have passed."""
    wealths = tests.wealths
    if isinstance(tests, BarTests):
        base = -1 if tests.control is None else arms.tolist().index(tests.control)
        above = np.where(tests.opened, tests.wealths.above_threshold, tests.next_threshold)[arms]
        thresholds, rows = np.array([above, np.full(len(arms), tests.below_threshold)]), np.arange(BELOW + 1)
    else:
        base = int(np.argsort(-tests.ranking.score[arms], kind="stable")[: tests.design.count][-1])
        thresholds, rows = np.full((1, len(arms)), tests.threshold), tests.seats(arms[[base]])
    return base, wealths.now[rows][:, arms], thresholds, wealths.peak[rows][:, arms] >= thresholds


def _gaps(tests: BarTests | FieldTests, variance: float, level: float) -> Floats:
    """The excess that each stake is best for."""
    if tests.average:
        return tests.average.gaps(variance)
    [stakes] = tests.bets.grid.stakes(
        np.array([variance]), np.array([variance**-0.5]), np.array([level]), tests.bets.known.seen
    )
    return np.asarray(stakes * variance)


def _boundary(gaps: Floats, grid: Grid, threshold: float, information: Floats) -> Floats:
    """The z-score at which the whole wealth reaches the threshold, by Newton's method from where one stake would."""
    slopes, log_weights = gaps * np.sqrt(information)[:, None], np.log(grid.weights)
    scores = ((threshold - log_weights) / slopes + slopes / 2).min(axis=1)
    for _ in range(3):
        parts = slopes * (scores[:, None] - slopes / 2)
        whole = grid.mix(parts)
        scores -= (whole - threshold) / (np.exp(parts + log_weights - whole[:, None]) * slopes).sum(axis=1)
    return np.asarray(scores)
