"""Pulls as an array of records, so that a batch is worked on a column at a time."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stoprule.policies.core.arrays import Ints
from stoprule.wire.types.settings import Settings

PullRecords: TypeAlias = NDArray[np.void]
"""Of a `pull_type`, in the order of issue. `take` and `compress` copy records many times faster than indexing does."""
Given: TypeAlias = dict[str, NDArray[Any]]
"""The columns of new pulls that their caller gave: "covariate", "segments", both or neither."""
Counts: TypeAlias = list[tuple[int, int]]
"""Values, such as arms, each with how often it comes."""


class PullState:
    """Plain numbers, as NumPy is slow to compare an array with a member of an enum."""

    PENDING, REPORTED, EXPIRED, RELEASED = range(4)


_COLUMNS = {
    "id": ("<i8", 0),
    "number": ("<i8", 0),  # Its place in the order of issue, from 1.
    "epoch": ("<i8", 0),
    "issued": ("<i8", 0),
    "shown": ("<i8", 0),  # Under local assignment: when its unit was served, by the caller's clock, if it said.
    "arm": ("<i4", 0),
    "state": ("u1", PullState.PENDING),
    # While it is pending: its events so far, combined. If it has expired or been released: a late reward. Or NaN.
    "reward": ("<f8", np.nan),
    "covariate": ("<f8", np.nan),
    "share": ("<f8", np.nan),  # Its arm's probability. The epoch forgets that after a withdrawal or a rollout.
}
"""The type of each column, and its value in a new pull. They are stored in this order, so a change is a new format."""


def reward_column(place: int) -> str:
    """That of the main reward at 0, and then of each further metric."""
    return f"reward {place}" if place else "reward"


def layout_of(settings: Settings) -> tuple[int, bool]:
    """The arguments of `pull_type`."""
    return settings.value_columns, bool(settings.segments)


@cache
def pull_type(metrics: int = 0, segmented: bool = False) -> np.dtype[np.void]:
    """The settings' `value_columns` come next. A metric's holds the values that came in time, combined, or NaN.

    If the experiment has segments, the last column holds the code of the pull's.
    """
    further = [(reward_column(place), "<f8") for place in range(1, metrics + 1)]
    further += [("segments", "<u4")] if segmented else []
    return np.dtype([(name, kind) for name, (kind, _) in _COLUMNS.items()] + further)


def new_pulls(count: int, metrics: int = 0, segmented: bool = False, /, **columns: object) -> PullRecords:
    """Each column is given as one value for all, or as a value for each pull."""
    pulls = _blank(metrics, segmented).repeat(count)
    for name, values in columns.items():
        pulls[name] = values
    return pulls


def join(parts: list[PullRecords]) -> PullRecords:
    """Several times faster than `np.concatenate`, which goes field by field."""
    return np.frombuffer(bytearray().join(part.data for part in parts), parts[0].dtype)


def locate(known: Ints, ids: Ints) -> Ints:
    """The place of each id among the known ones, which rise, or -1."""
    if not len(known):
        return np.full(len(ids), -1)
    places = known.searchsorted(ids)
    places[known.take(places, mode="clip") != ids] = -1
    return places


def counts_of(values: Ints) -> Counts:
    if len(values) <= 1:  # Most calls are about one pull, for which NumPy is slow.
        return [(value, 1) for value in values.tolist()]
    counts = np.bincount(values - (least := values.min()))
    return list(zip((counts.nonzero()[0] + least).tolist(), counts[counts > 0].tolist(), strict=True))


@cache
def _blank(metrics: int, segmented: bool) -> PullRecords:
    values = (*(value for _, value in _COLUMNS.values()), *[np.nan] * metrics, *([0] if segmented else []))
    return np.array([values], pull_type(metrics, segmented))
