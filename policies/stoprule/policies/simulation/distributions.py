"""The true rewards of simulated arms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import RewardModel

_NORMAL_POINTS = 9
"""So many have the first 17 moments of the normal distribution."""


@dataclass(frozen=True)
class Spread:
    """Rewards with this mean and standard deviation: normal ones, or if bounded, at the mean and at the two ends."""

    mean: float
    deviation: float

    def __post_init__(self) -> None:
        check_number("means", self.mean)
        check_number("means", self.deviation, at_least=0)


@dataclass(frozen=True)
class Resample:
    """Rewards drawn from real `values`, each as often as its count, or all alike."""

    values: Sequence[float]
    counts: Sequence[float] | None = None


Distribution: TypeAlias = float | Spread | Resample | Sequence[float]
"""A plain mean gives the widest rewards that the model allows, and for `Continuous` a deviation of 1."""


class World:
    """Draws the sums of any number of rewards at once.

    It draws oriented rewards and turns them back, so that an experiment and its mirror image run alike on one seed.
    """

    def __init__(self, design: Design, means: Mapping[str, Distribution]) -> None:
        self._sign = design.goal.sign
        arms = [_resolve(means[arm], design.reward, self._sign) for arm in design.arms]
        self._deviation = np.array([deviation for _, _, deviation in arms])
        self._values = np.zeros((len(arms), max(len(values) for values, _, _ in arms)))
        self._chances = np.zeros(self._values.shape)
        for arm, (values, chances, _) in enumerate(arms):  # Padding goes first: rounding falls to the last value.
            self._values[arm, -len(values) :], self._chances[arm, -len(values) :] = values, chances
        self._normal = bool(self._deviation.any())

    @property
    def means(self) -> Floats:
        return np.asarray(self._sign * (self._values * self._chances).sum(axis=1))

    def outcomes(self) -> tuple[Floats, Floats]:
        """By arm: oriented values in rising order, and their chances. A few points stand in for normal noise."""
        if not self._normal:
            return self._values, self._chances
        points, weights = np.polynomial.hermite_e.hermegauss(_NORMAL_POINTS)
        values = (self._values[..., None] + self._deviation[:, None, None] * points).reshape(len(self._values), -1)
        chances, order = (self._chances[..., None] * weights / weights.sum()).reshape(values.shape), values.argsort()
        return np.take_along_axis(values, order, 1), np.take_along_axis(chances, order, 1)

    def tally(self, count: Ints, rng: np.random.Generator) -> Tally:
        """The tally of `count` fresh rewards from each arm."""
        arms = np.flatnonzero(count)
        pulls, values = count[arms], self._values[arms]
        if values.shape[1] == 1:
            mean, squares = values[:, 0], np.zeros(len(arms))
        else:
            times = rng.multinomial(pulls, self._chances[arms])
            mean = (times / pulls[:, None] * values).sum(axis=1)
            squares = (times * (values - mean[:, None]) ** 2).sum(axis=1)
        if self._normal:
            deviation = self._deviation[arms]
            mean = mean + deviation * rng.standard_normal(len(arms)) / np.sqrt(pulls)
            squares = squares + 2 * deviation**2 * rng.standard_gamma((pulls - 1) / 2)
        tally = Tally(count, np.zeros(len(count)), np.zeros(len(count)))
        tally.mean[arms], tally.squares[arms] = self._sign * mean, squares
        return tally

    def rewards(self, arm: int, count: int, rng: np.random.Generator) -> Floats:
        """`count` fresh rewards of one arm, one by one."""
        values = self._values[arm]
        if len(values) > 1:
            values = values[self._chances[arm, :-1].cumsum().searchsorted(rng.random(count), side="right")]
        noise = self._deviation[arm] * rng.standard_normal(count) if self._normal else np.zeros(count)
        return np.asarray(self._sign * (values + noise))

    def chance_worse(self, arm: int, count: int, cut: float) -> float:
        """The chance that the mean of `count` rewards is worse than `cut`.

        It is exact for normal rewards and those with two values, and a normal approximation for the rest.
        """
        from scipy.special import betainc, ndtr  # It is slow to import, and few simulations need it.

        possible = self._chances[arm] > 0
        values, chances, cut = self._values[arm, possible], self._chances[arm, possible], self._sign * cut
        if len(values) == 2:
            highs = math.ceil(count * (cut - values[0]) / (values[1] - values[0]))  # Fewer than this are worse.
            return float(betainc(count - highs + 1, highs, chances[0]) if 0 < highs <= count else highs > 0)
        mean = values @ chances
        error = math.sqrt(((values - mean) ** 2 @ chances + self._deviation[arm] ** 2) / count)
        return float(ndtr((cut - mean) / error) if error else mean < cut)


def _resolve(given: Distribution, model: RewardModel, sign: float) -> tuple[Floats, Floats, float]:
    """Oriented values in rising order, their chances, and the deviation of the normal noise on top."""
    if isinstance(given, Real | Spread):
        check_number("means", mean := given.mean if isinstance(given, Spread) else float(given))
        deviation = given.deviation if isinstance(given, Spread) else None
        if model.is_bounded:
            return *_within_range(mean, deviation, model, sign), 0.0
        widest = model.sigma if math.isfinite(model.sigma) else 1.0
        return np.array([sign * mean]), np.ones(1), widest if deviation is None else deviation
    sample = given if isinstance(given, Resample) else Resample(given)  # type: ignore[arg-type]
    try:
        drawn = np.asarray(sample.values, dtype=float)
        drawn = np.where(np.isfinite(drawn), drawn.clip(model.low, model.high), drawn) if model.clip else drawn
        values, places = np.unique(sign * drawn, return_inverse=True)
        counts = np.bincount(places, None if sample.counts is None else np.asarray(sample.counts, dtype=float))
    except (TypeError, ValueError):
        raise InvalidArgumentError("means", "each must be a mean, a Spread, or values with a count each") from None
    if not 0 < counts.sum() < np.inf or counts.min() < 0:
        raise InvalidArgumentError("means", "needs values to resample, and no negative count")
    for value in values if len(values) <= 3 else values[[0, 1, -1]]:
        model.check(sign * float(value), "means")
    return values, counts / counts.sum(), 0.0


def _within_range(mean: float, deviation: float | None, model: RewardModel, sign: float) -> tuple[Floats, Floats]:
    if not model.low <= mean <= model.high:
        raise InvalidArgumentError("means", f"{mean:g} is outside the rewards' range, {model.low:g} to {model.high:g}")
    (low, high), mean = sorted([sign * model.low, sign * model.high]), sign * mean
    ends = np.array([high - mean, mean - low]) / (high - low)
    if deviation is None:
        return np.array([low, high]), ends
    widest = (high - mean) * (mean - low)
    if model.is_binary or deviation**2 > widest:
        raise InvalidArgumentError("means", f"no such rewards have mean {sign * mean:g} and deviation {deviation:g}")
    part = deviation**2 / widest if deviation else 0.0
    return np.array([low, mean, high]), np.array([part * ends[0], 1 - part, part * ends[1]])
