"""A metric whose reporting began after the pulls did. Until then every pull counted as `missing`, in all arms alike.

That draws each difference towards 0, which helps "none" and "no worse". A first value may also be late because events
are rare or slow, so the pulls before it are a fault only if the later ones show that they lack something.
"""

import math
from collections.abc import Iterator

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.faults import Fault, Kind
from stoprule.policies.core.tracks import Track
from stoprule.policies.monitor import Monitor
from stoprule.server.machine.context import Context

FEWEST_LATER = 0.1
"""If some pulls folded with no value at all, the answer waits for this part as many from after the first one."""
LACKING, ERRORS = 0.5, 3.0
"""The earlier pulls lack values if they have less than this part of what the later ones have, and so many standard
errors less than all of it."""


def unreported(context: Context, monitor: Monitor) -> Iterator[Fault]:
    for name, first in sorted(context.progress.faults.first_values.items()):
        track, missing = Track(name or None), context.settings.rules[name or None].missing
        assert not isinstance(missing, str | None)
        numbers = range(min(first.opened, context.progress.epochs.folded))
        tallies = (context.ledger.epochs.summary(number).of(track).tally for number in numbers)
        earlier = _sums(sum(tallies, Tally.empty(len(context.settings.arms))), missing)
        later = _sums(monitor.on(track).totals, missing) - earlier
        if first.folded and later[0].sum() < FEWEST_LATER * earlier[0].sum():
            yield Fault(Kind.SILENT.value, track.metric)
        elif _lack_values(earlier.sum(axis=1), later.sum(axis=1)):
            yield from _mended(context, track, earlier, later)


def _sums(tally: Tally, missing: float) -> Floats:
    """By arm: the count, and the sum and the squares of the values' distances from `missing`."""
    distance = tally.mean - missing
    return np.array([tally.count, tally.count * distance, tally.squares + tally.count * distance**2])


def _lack_values(earlier: Floats, later: Floats) -> bool:
    if not earlier[0] or not later[0]:
        return False
    (before, since), (count, total, squares) = (own[1] / own[0] for own in (earlier, later)), earlier + later
    error = math.sqrt(max(squares - total**2 / count, 0) / (earlier[0] * later[0]))
    return bool(abs(before) < LACKING * abs(since) and abs(since - before) > ERRORS * error)


def _mended(context: Context, track: Track, earlier: Floats, later: Floats) -> Iterator[Fault]:
    """Each arm's earlier pulls get the mean of its later ones, so its mean is only as sure as those make it."""
    count, total, squares = later.sum(axis=1)
    part, variance = 1 - count / (count + earlier[0].sum()), max(squares - total**2 / count, 0) / count
    for arm in np.flatnonzero(earlier[0]).tolist():
        name, pulls = context.settings.arms[arm], earlier[0, arm] + later[0, arm]
        if not (since := later[0, arm]):
            yield Fault(Kind.UNREPORTED.value, track.metric, name, unknown=float(pulls))
            continue
        change = part * pulls * (later[1, arm] / since - earlier[1, arm] / earlier[0, arm])
        added = pulls**2 * (1 - (1 - part) ** 2) * variance / since
        yield Fault(Kind.UNREPORTED.value, track.metric, name, float(change), float(added))
