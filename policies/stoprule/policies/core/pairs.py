"""Sums of two numbers that each pull has, such as its covariate and its reward, in groups of pulls."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Pairs:
    """A row for each group that has pulls, in rising order of key. Squares and products are centred, as in a tally."""

    key: Ints
    count: Ints
    mean: Floats
    squares: Floats
    least: Floats
    greatest: Floats
    """These four are of the first number."""
    other_mean: Floats
    other_squares: Floats
    cross: Floats

    @classmethod
    def of(cls, keys: Ints, first: Floats, other: Floats, times: Ints | None = None) -> "Pairs":
        """The sums of single pulls, or of `times` alike of each."""
        count, none = np.ones(len(keys), dtype=np.int64) if times is None else times, np.zeros(len(keys))
        return cls(keys, count, first, none, first, first, other, none, none).grouped(keys)

    def grouped(self, keys: Ints) -> "Pairs":
        """With the rows joined that get the same one of these keys."""
        order = keys.argsort(kind="stable")
        rows, keys, begins = self.rows(order), keys[order], np.ones(len(keys), dtype=bool)
        begins[1:] = keys[1:] > keys[:-1]
        starts, group = begins.nonzero()[0], begins.cumsum() - 1
        count = np.add.reduceat(rows.count, starts)

        def centred(means: Floats) -> tuple[Floats, Floats]:
            origin = means[starts]  # Measuring from a member makes the mean of equal numbers exact.
            mean = origin + np.add.reduceat(rows.count * (means - origin[group]), starts) / count
            return mean, means - mean[group]

        (mean, gap), (other_mean, other_gap) = centred(rows.mean), centred(rows.other_mean)
        return Pairs(
            keys[starts],
            count,
            mean,
            np.add.reduceat(rows.squares + rows.count * gap**2, starts),
            np.minimum.reduceat(rows.least, starts),
            np.maximum.reduceat(rows.greatest, starts),
            other_mean,
            np.add.reduceat(rows.other_squares + rows.count * other_gap**2, starts),
            np.add.reduceat(rows.cross + rows.count * gap * other_gap, starts),
        )

    def pooled(self) -> "Pairs":
        """All in one row."""
        return self.grouped(0 * self.key)

    def rows(self, chosen: Ints | Bools) -> "Pairs":
        return Pairs(*(column[chosen] for column in vars(self).values()))

    def negated(self) -> Self:
        """The sums of the negatives of both numbers."""
        return replace(self, mean=-self.mean, least=-self.greatest, greatest=-self.least, other_mean=-self.other_mean)

    def __len__(self) -> int:
        return len(self.key)

    def __add__(self, other: "Pairs") -> "Pairs":
        both = Pairs(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
        return both.grouped(both.key)
