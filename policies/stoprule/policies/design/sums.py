"""Which counts, means and sums of squares a reward model allows.

The rules take numbers or arrays. Each caller gives its own slack for rounding, and points at a fault in its own way.
`squares` is centred: the sum of squared distances from the mean. NaN fits no rule.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.errors import InvalidArgumentError, check_integer, check_number
from stoprule.policies.design.rewards import RewardModel

MOST_UNITS = 10**12
SLOPPY, _PRECISE = 1e-6, 1e-15
"""Relative rounding: what is forgiven in a warehouse's sums, and what is lost even in the best."""

_Numbers: TypeAlias = float | Floats | Ints


def mean_fits(model: RewardModel, count: _Numbers, mean: _Numbers, slack: _Numbers) -> Bools:
    """The mean lies in the model's range. That of no rewards is 0."""
    return np.where(count > 0, (mean >= model.low - slack) & (mean <= model.high + slack), mean == 0)


def sum_fits(model: RewardModel, total: _Numbers, slack: _Numbers) -> Bools:
    """Rewards of 0 or 1 add up to a whole number."""
    return np.asarray((abs(total - np.rint(total)) <= slack) | (not model.is_binary))


def squares_at_ends(model: RewardModel, count: _Numbers, mean: _Numbers) -> Floats:
    """The squares if every reward lies at an end of the range. No rewards with this mean have more."""
    return np.asarray(count * (model.high - mean) * (mean - model.low))


def squares_range(model: RewardModel, count: _Numbers, mean: _Numbers) -> tuple[Floats, Floats]:
    """The least and the greatest squares. A single reward has none."""
    widest = np.where(count > 1, np.maximum(squares_at_ends(model, count, mean), 0), 0)
    return widest if model.is_binary else np.zeros(widest.shape), widest


def squares_fit(
    model: RewardModel, count: _Numbers, mean: _Numbers, squares: _Numbers, *, below: _Numbers, above: _Numbers
) -> Bools:
    """The squares lie in their range, or no more than the slack `below` or `above` it."""
    narrowest, widest = squares_range(model, count, mean)
    return np.asarray((narrowest - below <= squares) & (squares <= widest + above))


def centred(model: RewardModel, count: int, total: float, squares: float | None, *, field: str) -> tuple[float, float]:
    """The mean and the centred squares, from a warehouse's count, sum and plain sum of squares."""
    check_integer(f"{field}.count", count, at_least=0, at_most=MOST_UNITS)
    check_number(f"{field}.sum", total)
    advice = "; sums cannot be clipped, so clip each unit's value before adding them up" * model.clip
    mean, slack = total / max(count, 1), 0 if model.is_binary else SLOPPY
    if not (mean_fits(model, count, mean, slack * abs(mean)) and sum_fits(model, total, 0)):
        rewards = "rewards of 0 or 1" if model.is_binary else "such rewards"
        raise InvalidArgumentError(f"{field}.sum", f"{count:,} {rewards} cannot add up to {total:g}{advice}")
    mean = min(max(mean, model.low), model.high) if count else 0.0
    field, squares = f"{field}.sum_of_squares", total if squares is None and model.is_binary else squares
    if squares is None:
        raise InvalidArgumentError(field, "is required unless rewards are binary")
    check_number(field, squares, at_least=0)
    spread = squares - count * mean**2
    if not squares_fit(model, count, mean, spread, below=SLOPPY * squares, above=SLOPPY * squares):
        raise InvalidArgumentError(
            field, f"cannot be {squares:g} for {count:,} such rewards that add up to {total:g}{advice}"
        )
    narrowest, widest = map(float, squares_range(model, count, mean))
    # Far from zero, subtracting loses the spread. Too much of it is safe, and too little is not.
    return mean, min(max(spread, narrowest) + _PRECISE * squares, widest)


class Sums(NamedTuple):
    """One arm's rewards in a cohort. `count` includes the units that earned nothing."""

    count: int  # type: ignore[assignment]  # It hides tuple.count, which nobody needs here.
    sum: float
    sum_of_squares: float | None = None
    """Binary rewards need none."""


class CovariateSums(NamedTuple):
    """The covariates of the same units as an arm's `Sums`. Give a unit that has none some constant, such as 0."""

    sum: float
    sum_of_squares: float
    sum_of_products: float | None
    """Of each unit's covariate and its main reward. Without it, the main reward is not adjusted."""
    least: float
    greatest: float
    metric_products: Mapping[str, float] | None = None
    """The same for further metrics, by name."""

    @property
    def products(self) -> dict[str | None, float]:
        """All that are given. That of the main reward is under None."""
        main: dict[str | None, float] = {} if self.sum_of_products is None else {None: self.sum_of_products}
        return main | dict(sorted((self.metric_products or {}).items()))


def centred_covariate(
    count: int, reward_mean: float, reward_squares: float, sums: CovariateSums, metric: str | None, *, field: str
) -> tuple[float, float, float, float, float]:
    """The covariate's mean, centred squares, least and greatest, and its centred products with the rewards."""
    for name in ("sum", "sum_of_squares", "least", "greatest"):
        check_number(f"{field}.{name}", getattr(sums, name))
    total, plain, _, least, greatest, _ = sums
    mean, between = total / count, f"{count:,} covariates from {least:g} to {greatest:g}"
    if least > greatest or not least - SLOPPY * abs(mean) <= mean <= greatest + SLOPPY * abs(mean):
        raise InvalidArgumentError(f"{field}.sum", f"{between} cannot add up to {total:g}")
    mean = min(max(mean, least), greatest)
    squares, widest = plain - count * mean**2, count * (greatest - mean) * (mean - least)
    if not -SLOPPY * plain <= squares <= widest + SLOPPY * plain:
        raise InvalidArgumentError(
            f"{field}.sum_of_squares", f"cannot be {plain:g} for {between} that add up to {total:g}"
        )
    squares = min(max(squares, 0) + _PRECISE * plain, widest)
    field += ".sum_of_products" if metric is None else f".metric_products[{metric!r}]"
    cross = centred_products(count, (mean, reward_mean), (squares, reward_squares), sums.products.get(metric), field)
    return mean, squares, least, greatest, cross


def centred_products(
    count: int, means: tuple[float, float], squares: tuple[float, float], products: float | None, field: str
) -> float:
    """From the plain sum of the products of two numbers that have these means and centred squares."""
    if products is None:
        raise InvalidArgumentError(field, "is required, since another arm has it")
    check_number(field, products)
    cross, most = products - count * means[0] * means[1], math.prod(map(math.sqrt, squares))
    size = math.prod(math.sqrt(spread + count * mean**2) for mean, spread in zip(means, squares, strict=True))
    if abs(cross) > most + SLOPPY * size:
        raise InvalidArgumentError(field, f"cannot be {products:g}, since the correlation would then be beyond 1")
    return min(max(cross, -most), most)
