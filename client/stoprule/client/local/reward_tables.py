"""Laying queued rewards out as tables, so that the metrics of one event reach the server in one batch."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

TOGETHER_MICROS = 10_000
"""A unit's values of different metrics are one event if their times are this close. It has the earliest of them."""


class Reward(NamedTuple):
    unit: str
    value: float
    micros: int
    metric: str | None = None
    exposed: bool = False
    """Whether its unit's exposure should have reached the server by now."""


Table = dict[str | None, list[Reward]]
"""A column for each metric. The rewards at one place of all the columns are one event."""


def tables(rewards: list[Reward]) -> list[Table]:
    """Each reward is in one table, and a unit's values of a metric keep their order."""
    metrics = list(dict.fromkeys(reward.metric for reward in rewards))
    if len(metrics) == 1:
        return [{metrics[0]: rewards}]
    by_unit: defaultdict[str, Table] = defaultdict(dict)
    for reward in rewards:
        by_unit[reward.unit].setdefault(reward.metric, []).append(reward)
    shapes = {unit: frozenset(own) for unit, own in by_unit.items() if _are_events(list(own.values()))}
    # Each table is a call, so the rare sets of metrics get none of their own.
    common = dict(Counter(shapes.values()).most_common(len(metrics)))
    found: defaultdict[frozenset[str | None], Table] = defaultdict(dict)
    for unit, own in by_unit.items():
        for metric, column in own.items():
            shape = shapes[unit] if shapes.get(unit) in common else frozenset([metric])
            found[shape].setdefault(metric, []).extend(column)
    return list(found.values())


def _are_events(columns: Sequence[list[Reward]]) -> bool:
    """Whether a unit's columns pair up, place by place."""
    if len(columns) == 1 or len(set(map(len, columns))) > 1:
        return False
    rows = ([reward.micros for reward in row] for row in zip(*columns, strict=True))
    return all(max(times) - min(times) <= TOGETHER_MICROS for times in rows)
