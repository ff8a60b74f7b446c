"""The attributes that an experiment declares, and the number that says which of their values a pull has."""

import re
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from itertools import islice, repeat
from typing import Any

import numpy as np

from stoprule.policies.core.arrays import Bools, Ints
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.core.names import quoted
from stoprule.policies.core.tracks import Segment

MAX_ATTRIBUTES, MAX_VALUES = 5, 20
OTHER = "other"
"""The value of a pull that has none of the declared ones. It may be declared too."""
_BITS = 5
_LONGEST = 256
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class Segmentation:
    """A pull's *code* has five bits for each attribute, in the order of their names. 0 stands for "other"."""

    def __init__(self, declared: Mapping[str, Sequence[str]]) -> None:
        self.values = {name: (*(v for v in declared[name] if v != OTHER), OTHER) for name in sorted(declared)}
        self.segments = tuple(Segment(name, value) for name, values in self.values.items() for value in values)
        """Sums by segment are kept in this order. A pull is in one segment of each attribute."""
        self.places = {segment: place for place, segment in enumerate(self.segments)}
        self._codes = {
            name: {value: (place + 1) << (_BITS * rank) for place, value in enumerate(values[:-1])}
            for rank, (name, values) in enumerate(self.values.items())
        }

    def __len__(self) -> int:
        return len(self.segments)

    def code(self, given: Mapping[str, str]) -> int:
        return sum(self._codes_of(name).get(given[name], 0) for name in given)

    def codes(self, columns: Mapping[str, Sequence[str]], count: int) -> Ints:
        """Those of a batch of so many pulls, which has at least one column."""
        parts = []
        for name, column in columns.items():
            known = self._codes_of(name)
            if len(column) != count:
                raise InvalidArgumentError(f"segments[{name!r}]", f"holds {len(column):,} items for {count:,} pulls")
            parts.append(map(known.get, column, repeat(0)))
        return np.fromiter(map(sum, zip(*parts, strict=True)), np.int64, count)

    def check_attributes(self, names: Iterable[str]) -> None:
        for name in names:
            self._codes_of(name)

    def indexes(self, codes: Ints) -> dict[str, Ints]:
        """For each attribute, the place of each pull's value among its `values`."""
        return {
            name: ((codes.astype(np.int64) >> (_BITS * rank)) % 2**_BITS - 1) % len(values)
            for rank, (name, values) in enumerate(self.values.items())
        }

    def locate(self, codes: Ints) -> Ints:
        """By attribute and pull: the place of its segment."""
        indexes = self.indexes(codes)
        return np.array([self.places[Segment(name, own[0])] + indexes[name] for name, own in self.values.items()])

    def places_of(self, codes: Ints) -> set[int]:
        """Those of the segments that any of these codes is in."""
        return set(self.locate(np.unique(codes)).ravel().tolist())

    def segments_of(self, codes: Sequence[int]) -> list[Segment]:
        return [self.segments[place] for place in sorted(self.places_of(np.array(codes)))]

    def of(self, attribute: str) -> Bools:
        """The segments of one attribute."""
        return np.array([segment.attribute == attribute for segment in self.segments])

    def _codes_of(self, attribute: str) -> Mapping[str, int]:
        if attribute not in self._codes:
            known = f"it declares {', '.join(map(quoted, self.values))}" if self.values else "it declares none"
            raise InvalidArgumentError("segments", f"{attribute!r:.100} is not an attribute of the experiment; {known}")
        return self._codes[attribute]


def segment_value(value: Any) -> str:
    """The text of a caller's value, as JSON would spell it. What could not have been declared has none."""
    if isinstance(value, str):
        return value if len(value) <= _LONGEST and (value.isascii() or not _HALF_A_CHARACTER.search(value)) else ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    is_whole = isinstance(value, int | float | np.integer | np.floating) and -(2**53) < value < 2**53 and value % 1 == 0
    return str(int(value)) if is_whole else ""


def checked_segments(declared: Any) -> dict[str, tuple[str, ...]]:
    """In one form, so that equal settings compare equal."""
    if not isinstance(declared, Mapping) or len(declared) > MAX_ATTRIBUTES:
        raise InvalidArgumentError("segments", f"must map at most {MAX_ATTRIBUTES} attributes to a list of values each")
    checked = {}
    for name, given in declared.items():
        check_text("segments", name, longest=_LONGEST)
        field, is_column = f"segments[{name!r}]", isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        values = list(islice(given, MAX_VALUES + 1)) if is_column else []
        if not 1 <= len(values) <= MAX_VALUES:
            raise InvalidArgumentError(field, f"must be a list of 1 to {MAX_VALUES} values")
        for place, value in enumerate(values):
            check_text(field, value, longest=_LONGEST)
            if value in values[:place]:
                raise InvalidArgumentError(field, f"has {value!r} twice")
        checked[name] = tuple(map(str.__str__, sorted(values) if isinstance(given, AbstractSet) else values))
    return dict(sorted(checked.items()))
