"""A ratio as rewards: each pull scores r + (numerator - r * denominator) / d (section 14).

r is its arm's ratio before the epoch, and d its arm's mean denominator up to the epoch's end. With that choice, the
mean of all an arm's scores is exactly its ratio.
"""

from dataclasses import dataclass, replace

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.errors import LARGEST
from stoprule.policies.core.pairs import Pairs


@dataclass(frozen=True)
class RatioScores:
    """It is stored. Every `terms` is as in `Detail`."""

    arms: int
    terms: Pairs | None = None
    """Those of the folded epochs."""

    def plus(self, terms: Pairs | None) -> "RatioScores":
        return RatioScores(self.arms, self.terms + terms if self.terms and terms else self.terms or terms)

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

    def _scale(self, terms: Pairs | None) -> tuple[Floats, Floats]:
        """r and d for the next epoch. An arm that had no ratio before it takes the one that it has after it."""
        (before, had), (after, size) = self._means(), self.plus(terms)._means()
        return np.where(np.isinf(had) | np.isinf(size), after, before), size

    def _tally(self, terms: Pairs, ratio: Floats, size: Floats) -> Tally:
        ratio, size = ratio[terms.key], size[terms.key]
        with np.errstate(over="ignore"):
            squares = (terms.other_squares - 2 * ratio * terms.cross + ratio**2 * terms.squares) / size**2
        mean = _score(ratio, size, terms.other_mean, terms.mean)
        return Tally.of_pairs(self.arms, replace(terms, mean=mean, squares=squares.clip(0, terms.count * LARGEST**2)))


def _score(ratio: Floats, size: Floats, numerators: Floats, denominators: Floats) -> Floats:
    return np.asarray(ratio + (numerators - ratio * denominators) / size).clip(-LARGEST, LARGEST)
