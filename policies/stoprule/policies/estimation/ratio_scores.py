"""A ratio as rewards: each pull scores r + (numerator - r * denominator) / d.

r is its arm's ratio before the epoch, and d its arm's mean denominator up to the epoch's end. With that choice, the
mean of all an arm's scores is its ratio of totals. Unless a claim rests on that, d follows the denominators once they
have moved.
"""

from dataclasses import dataclass, replace

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.errors import LARGEST
from stoprule.policies.core.names import quoted
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.warning_details import Severity, WarningDetail

_CLEAR, _FEWEST = 3, 20
"""A mean has moved if it is this many standard errors from the past's, with this many pulls on each side."""
_STEADYING = 25
"""When denominators have moved, the past counts as this many pulls for each unit of their relative variance."""
_ANOTHER_SPLIT = 1.5
_ROUNDING = 1e-13
"""Residuals whose squares are below this part of the numerators' come from arithmetic alone."""
_KEPT_BITS = 32


@dataclass(frozen=True)
class RatioScores:
    """It is stored. Every `terms` is as in `Detail`."""

    arms: int
    terms: Pairs | None = None
    """Those of the folded epochs."""
    over_periods: bool = False
    """Whether the claim takes the ratio of totals from the scores, so that d must not follow the denominators."""
    tilted: bool = False
    """Whether drift has met a changed split, over periods. It stays on."""

    def plus(self, terms: Pairs | None) -> "RatioScores":
        tilted = self.tilted or bool(self.over_periods and terms and self._tilts(terms))
        return replace(self._joined(terms), tilted=tilted)

    def warnings(self, metric: str | None) -> tuple[WarningDetail, ...]:
        if not self.tilted:
            return ()
        message = (
            f"{'The ratio' if metric is None else f'The ratio {quoted(metric)}'} and its denominator have both moved,"
            " and the split has changed. That can favour one of two equal arms."
        )
        remedy = "Start again under `fixed`, and keep the weights and the arms as they are."
        return (WarningDetail("ratio_drifts", Severity.WARNING, message, remedy),)

    @property
    def undefined(self) -> Bools:
        """The arms that have no ratio, as their mean denominator is not positive. They score 0, and are not tested."""
        return np.isinf(self._means()[1])

    @property
    def totals(self) -> Tally:
        """Each arm's ratio, and the squares of the delta method."""
        return self._tally(self.terms, *self._means()) if self.terms else Tally.empty(self.arms)

    def of_pulls(self, pulled: Ints, numerators: Floats, denominators: Floats) -> tuple[Floats, Pairs | None]:
        """The scores of the next epoch's pulls, and its terms."""
        terms = Pairs.of(pulled, denominators, numerators) or None
        ratio, size = self._scale(terms)
        return _score(ratio[pulled], size[pulled], numerators, denominators), terms

    def tally(self, terms: Pairs) -> Tally:
        """That of the next epoch's scores."""
        return self._tally(terms, *self._scale(terms))

    def cohort(self, terms: Pairs, numerators: Pairs, denominators: Pairs) -> Pairs:
        """A cohort's sums of its covariate with the scores, from those with the two terms."""
        (ratio, size), tally, arms = self._scale(terms), self.tally(terms), terms.key
        cross = (numerators.cross - ratio[arms] * denominators.cross) / size[arms]
        most = np.sqrt(numerators.squares) * np.sqrt(tally.squares[arms])
        return replace(
            numerators, other_mean=tally.mean[arms], other_squares=tally.squares[arms], cross=cross.clip(-most, most)
        )

    def _means(self) -> tuple[Floats, Floats]:
        """Each arm's ratio and mean denominator, or 0 and infinity if it has none."""
        numerator, size = np.zeros(self.arms), np.full(self.arms, np.inf)
        if terms := self.terms:
            fit = terms.mean > np.maximum(np.abs(terms.other_mean), 1) / LARGEST**0.5  # Squares then stay finite.
            numerator[terms.key], size[terms.key] = terms.other_mean, np.where(fit, terms.mean, np.inf)
        return numerator / size, size

    def _joined(self, terms: Pairs | None) -> "RatioScores":
        return replace(self, terms=self.terms + terms if self.terms and terms else self.terms or terms)

    def _scale(self, terms: Pairs | None) -> tuple[Floats, Floats]:
        """r and d for the next epoch. An arm that had no ratio before it takes the one that it has after it."""
        joined = self._joined(terms)
        (before, had), (after, size) = self._means(), joined._means()
        ratio = np.where(np.isinf(had) | np.isinf(size), after, before)
        if terms and not self.over_periods and self._moved(terms).any():
            size[terms.key] = self._followed(terms, size[terms.key])
        if totals := joined.terms:
            # Where all pulls have had one ratio, so must their scores. Rounding would pass for a steady variance.
            noise = _ROUNDING * (totals.other_squares + totals.count * totals.other_mean**2)
            flat = totals.key[_residual_squares(totals, after[totals.key]) <= noise]
            fraction, exponent = np.frexp(after[flat])
            ratio[flat], size[flat] = np.ldexp(np.rint(fraction * 2**_KEPT_BITS), exponent - _KEPT_BITS), np.inf
        return ratio, size

    def _denominators(self, terms: Pairs) -> tuple[Floats, Floats, Floats]:
        """For each of the epoch's arms: the count and the mean of its earlier ones, and their variance."""
        past = Tally.of_pairs(self.arms, self.terms) if self.terms else Tally.empty(self.arms)
        count = past.count[terms.key].astype(np.float64)
        return count, past.mean[terms.key], (past.squares[terms.key] + terms.squares) / (count + terms.count)

    def _moved(self, terms: Pairs) -> Bools:
        """Which of the epoch's arms have denominators that are clearly not as before."""
        count, mean, variance = self._denominators(terms)
        return _differs(terms.mean - mean, variance, count, terms.count)

    def _followed(self, terms: Pairs, usual: Floats) -> Floats:
        """d from the epoch itself, with only as much of the past as keeps it steady.

        That past is first moved as all the arms have moved. Otherwise an arm with few pulls would lag the others.
        """
        count, mean, variance = self._denominators(terms)
        weight = np.minimum(count, 1 + _STEADYING * variance / usual**2)
        known = terms.count * (mean > 0)
        level = float(known @ terms.mean) / max(float(known @ mean), 1 / LARGEST)
        followed = (terms.count * terms.mean + weight * level * mean) / (terms.count + weight)
        return np.where(followed > usual / 1_000, followed, usual)

    def _tilts(self, terms: Pairs) -> bool:
        """Whether an arm's ratio and denominators have both moved, and the arms' pasts are not in proportion."""
        count, _, _ = self._denominators(terms)
        ratio = self._means()[0][terms.key]
        variance = _residual_squares(terms, ratio) / terms.count
        shifted = _differs(terms.other_mean - ratio * terms.mean, variance, count, terms.count)
        if not (shifted & self._moved(terms)).any():
            return False
        # Each arm's past for each pull in the epoch, as low and as high as chance allows.
        play = _CLEAR * np.sqrt(terms.count)
        least, most = count / (terms.count + play), count / np.maximum(terms.count - play, 1e-9)
        return bool(least.max() > _ANOTHER_SPLIT * most.min())

    def _tally(self, terms: Pairs, ratio: Floats, size: Floats) -> Tally:
        ratio, size = ratio[terms.key], size[terms.key]
        with np.errstate(over="ignore"):
            squares = _residual_squares(terms, ratio) / size**2
        mean = _score(ratio, size, terms.other_mean, terms.mean)
        return Tally.of_pairs(self.arms, replace(terms, mean=mean, squares=squares.clip(0, terms.count * LARGEST**2)))


def _residual_squares(terms: Pairs, ratio: Floats) -> Floats:
    """Those of numerator - ratio * denominator, about its mean."""
    with np.errstate(over="ignore"):
        return np.asarray(terms.other_squares - 2 * ratio * terms.cross + ratio**2 * terms.squares)


def _differs(gap: Floats, variance: Floats, past: Floats, count: Ints) -> Bools:
    clear = gap**2 > _CLEAR**2 * variance * (1 / np.maximum(past, 1) + 1 / count)
    return np.asarray(clear & (np.minimum(past, count) >= _FEWEST))


def _score(ratio: Floats, size: Floats, numerators: Floats, denominators: Floats) -> Floats:
    return np.asarray(ratio + (numerators - ratio * denominators) / size).clip(-LARGEST, LARGEST)
