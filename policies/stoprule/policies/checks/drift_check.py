"""A sequential test that the differences between arms stay the same, whatever the level does.

Each pair's epochs are pooled into blocks that are large enough for a normal approximation. While the difference is
steady, each block's is best forecast by the average of the earlier ones. A wealth bets on forecasts that let it move.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.names import quoted
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design

LEVEL = 0.05
"""The greatest chance that steady differences are ever said to drift."""
MOST_PAIRS = 120
_SIZES = np.array([0.01, 0.03, 0.1, 0.3])
"""How far a difference may move, in deviations of one reward."""
_WANDER = np.r_[0, _SIZES**2, 0 * _SIZES]
_SCATTER = np.r_[0, 0 * _SIZES, _SIZES**2]
"""By forecast, the variance of moves that last and of those that do not. The first is the steady forecast."""
_FEWEST, _FEWEST_EVENTS, _PLENTY = 100, 15, 20_000


@dataclass
class _Blocks:
    """Each pair's epochs since its last bet. The axes are (side, pair), or only the pair."""

    weight: Floats
    count: Floats
    sums: Floats
    """Of the epochs' means, with the same weights on both sides, so that the level cancels."""
    noise: Floats
    """The variance of `sums`, for rewards of variance 1."""
    mean: Floats
    squares: Floats


@dataclass
class DriftCheck:
    """The arrays have the axes (scale, pair, forecast). The two scales are the difference and the ratio."""

    pairs: Ints
    """The axes are (side, pair). Against a threshold, both sides are the same arm."""
    blocks: _Blocks
    estimate: Floats
    doubt: Floats
    wealth: Floats
    weight: Floats
    """By pair: that of all its blocks so far."""
    found: int | None = None
    """The pair that drifts. It stays on."""
    reversed: bool = False
    level: float = LEVEL

    @classmethod
    def start(cls, design: Design, level: float = LEVEL) -> Self | None:
        """None if a period allows for drift, or if there are too many arms."""
        arms, control = np.arange(len(design.arms)), design.control
        if design.period or len(arms) > MOST_PAIRS:
            return None
        if design.goal.threshold is not None:
            pairs = np.array([arms, arms])
        elif control is None:
            pairs = np.array(np.triu_indices(len(arms), 1))
        else:
            pairs = np.array([np.delete(arms, control), np.full(len(arms) - 1, control)])
        if (size := pairs.shape[1]) > MOST_PAIRS:
            return None
        blocks, shape = _Blocks(np.zeros(size), *np.zeros((5, 2, size))), (2, size, len(_WANDER))
        return cls(
            pairs, blocks, np.zeros(shape), np.zeros(shape), np.full(shape, -np.inf), np.zeros(size), level=level
        )

    def fold(self, design: Design, tally: Tally) -> None:
        if self.found is not None:
            return
        self._pool(tally)
        if (full := self._full(design)).any():
            self._bet(design, np.flatnonzero(full))
            for values in vars(self.blocks).values():
                values[..., full] = 0

    def start_again(self, pair: int) -> None:
        """Forget what was seen of the pair that drifted, and go on."""
        self.found, self.weight[pair], self.wealth[:, pair] = None, 0, -np.inf

    def warnings(self, design: Design) -> tuple[WarningDetail, ...]:
        if self.found is None:
            return ()
        first, second = (quoted(design.arms[arm]) for arm in self.pairs[:, self.found])
        if design.goal.threshold is not None:
            found = f"The mean of {first} has changed over time" + ", and seems to have crossed the bar" * self.reversed
        elif self.reversed:
            found = f"{first} and {second} seem to have changed places"
        else:
            found = f"The difference between {first} and {second} has changed over time"
        message = f"{found}. An answer may hold only for part of the time, and not on average."
        remedy = "Start again with a `period`, such as a week, and a `min_duration` that outlasts any novelty."
        return (WarningDetail("effect_drifts", Severity.WARNING, message, remedy),)

    def _pool(self, tally: Tally) -> None:
        blocks, count, mean = self.blocks, tally.count[self.pairs], tally.mean[self.pairs]
        count = count * count.all(axis=0)
        weight = count[0] * (count[1] / np.maximum(count.sum(axis=0), 1))
        share, gap = count / np.maximum(blocks.count + count, 1), mean - blocks.mean
        blocks.squares += tally.squares[self.pairs] * (count > 0) + blocks.count * share * gap**2
        blocks.mean += share * gap
        blocks.count += count
        blocks.weight += weight
        blocks.sums += weight * mean
        blocks.noise += weight**2 / np.maximum(count, 1)

    def _full(self, design: Design) -> Bools:
        """Rare or skewed rewards need more, until the mean is several standard errors from the end of their range."""
        blocks, reward = self.blocks, design.reward
        fewest, count = blocks.count.min(axis=0), np.maximum(blocks.count.sum(axis=0), 1)
        mean, variance = (blocks.count * blocks.mean).sum(axis=0) / count, blocks.squares.sum(axis=0) / count
        room = np.minimum(mean - reward.low, reward.high - mean) if reward.is_bounded else mean
        enough = (fewest * room**2 >= _FEWEST_EVENTS * variance) | ((fewest >= _PLENTY) & (not reward.is_bounded))
        return np.asarray((fewest >= _FEWEST) & enough & (variance > 1e-12 * mean**2))

    def _bet(self, design: Design, full: Ints) -> None:
        seen, noise, comparable = self._differences(design, full)
        before, added = self.weight[full], self.blocks.weight[full]
        after, first = before + added, (before == 0)[:, None]
        unit = (noise * added)[..., None]
        estimate, doubt = self.estimate[:, full], self.doubt[:, full] + unit * _WANDER * (added / after)[:, None]
        noise, miss = noise[..., None] + unit * _SCATTER, seen[..., None] - estimate
        chance = -(miss**2 / (doubt + noise) + np.log(doubt + noise)) / 2
        # A fresh stake goes in with each block, so a late change is found too. All the stakes add up to at most 1.
        stake = (_unspent(before) - _unspent(after)) / (len(self.weight) * (len(_WANDER) - 1))
        wealth = np.logaddexp(self.wealth[:, full], np.log(stake)[:, None]) + chance - chance[..., :1]
        self.wealth[:, full] = np.where(first, np.log(stake)[:, None], wealth)
        self.wealth[1, full[~comparable]] = np.inf
        trust = np.where(first, 1, doubt / (doubt + noise))
        self.estimate[:, full], self.doubt[:, full], self.weight[full] = estimate + trust * miss, trust * noise, after
        # A level that halves may halve the difference too. So the ratio must have moved as well.
        wealths = np.logaddexp.reduce(self.wealth[..., 1:], axis=2).min(axis=0)
        if np.logaddexp.reduce(wealths) >= -math.log(self.level):
            pair = int(np.argmax(wealths[full]))
            self.found = int(full[pair])
            then, now = estimate[0, pair, 0] / np.sqrt(doubt[0, pair, 0]), seen[0, pair] / np.sqrt(noise[0, pair, 0])
            self.reversed = bool(then * now < 0 and min(abs(then), abs(now)) > 1)

    def _differences(self, design: Design, full: Ints) -> tuple[Floats, Floats, Bools]:
        """By scale: each block's difference and its variance. Last, whether its means have a ratio."""
        blocks = self.blocks
        count, squares, weight = blocks.count[:, full], blocks.squares[:, full], blocks.weight[full]
        # By chance an arm with few events shows too little variance, so it has at least that of the two together.
        variance = np.maximum(squares / count, squares.sum(axis=0) / count.sum(axis=0))
        means, noise = blocks.sums[:, full] / weight, variance * blocks.noise[:, full] / weight**2
        if design.goal.threshold is not None:
            return np.array([means[0] - design.goal.threshold] * 2), noise, np.zeros(len(full), dtype=bool)
        comparable = (means >= 0).all(axis=0) & means.any(axis=0)
        level = np.where(comparable, means.mean(axis=0), 1)
        slopes = np.where(comparable, np.maximum(means[::-1] / level, 0.5), 1) / level
        difference, noises = means[0] - means[1], [noise.sum(axis=0), (noise * slopes**2).sum(axis=0)]
        return np.array([difference, difference / level]), np.array(noises), np.asarray(comparable)


def _unspent(weight: Floats) -> Floats:
    return np.asarray(1 / (1 + np.log1p(weight / 1_000) / 2))
