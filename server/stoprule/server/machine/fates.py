"""The fates of a batch's items, as a column of numbers."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

import numpy as np

from stoprule.policies.core.arrays import Bools, Ints
from stoprule.wire.types.replies import Fate

_RISING = (
    Fate.DUPLICATE,
    Fate.ACCEPTED,
    Fate.HELD,
    Fate.LATE,
    Fate.CONFLICT,
    Fate.EXCLUDED,
    Fate.UNKNOWN,
    Fate.INVALID,
)
"""From the mildest to the gravest."""
_FATES = np.array(_RISING, dtype=object)
CODES = {fate: code for code, fate in enumerate(_RISING)}


def first_that_applies(count: int, otherwise: Fate, *cases: tuple[Bools, Fate]) -> Ints:
    """For each item, the code of the first case that holds for it."""
    codes = np.full(count, CODES[otherwise])
    for holds, fate in reversed(cases):
        codes[holds] = CODES[fate]
    return codes


def gravest(columns: Sequence[Ints]) -> Ints:
    return reduce(np.maximum, columns)


def repeats(keys: Ints, marked: Bools) -> tuple[Bools, Ints]:
    """Which items come after a marked item with the same key, and for those the place of the first such item.

    Keys are places in an array, so they are small.
    """
    places = np.arange(len(keys))
    firsts = np.full(keys.max(initial=0) + 1, len(keys))
    np.minimum.at(firsts, keys[marked], places[marked])
    firsts = firsts[keys]
    return firsts < places, firsts


def named(codes: Ints) -> list[Fate]:
    return list(_FATES[codes].tolist())


def counted(codes: Ints) -> Counter[Fate]:
    return Counter({fate: count for fate, count in zip(CODES, np.bincount(codes).tolist(), strict=False) if count})
