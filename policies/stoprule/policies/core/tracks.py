"""A track is one metric within one segment. Sums, tests and estimates are all kept by track."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, order=True)
class Segment:
    """The pulls that have one value of an attribute."""

    attribute: str
    value: str


class Track(NamedTuple):
    metric: str | None = None
    """None is the main reward."""
    segment: Segment | None = None
    """None is all the pulls."""


MAIN = Track()
