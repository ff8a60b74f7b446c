"""A track is one metric within one segment. Sums, tests and estimates are all kept by track."""

from typing import NamedTuple


class Segment(NamedTuple):
    attribute: str
    value: str


class Track(NamedTuple):
    metric: str | None = None
    """None is the main reward."""
    segment: Segment | None = None
    """None is all the pulls."""


MAIN = Track()
