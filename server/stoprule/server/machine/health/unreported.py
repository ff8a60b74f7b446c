"""A metric whose reporting began after the pulls did. Until then every pull counted as `missing`, in all arms alike.

That draws each difference towards 0, which helps "none" and "no worse". A first value may also be late because events
are rare or slow, so the pulls before it are a fault only if the later ones show that they lack something.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.faults import Fault, Kind
from stoprule.policies.core.tracks import Track
from stoprule.policies.monitor import Monitor
from stoprule.server.machine.context import Context
from stoprule.server.machine.health.records import FirstValue

FEWEST_LATER = 0.1
"""If some pulls folded with no value at all, the answer waits for this part as many from after the first one."""
LACKING, ERRORS = 0.5, 3.0
"""The earlier pulls lack values if they have less than this part of what the later ones have, and so many standard
errors less than all of it."""


def unreported(context: Context, monitor: Monitor) -> Iterator[Fault]:
    """Of all the pulls, and then of each guarded segment. What all the pulls lacked, each segment lacked too."""
    faults, segments = context.progress.faults, context.settings.segmentation.segments
    firsts = {Track(name or None): first for name, first in sorted(faults.first_values.items())}
    for name, own in sorted(faults.first_in_segments.items()):
        firsts |= {Track(name or None, segments[place]): first for place, first in sorted(own.items())}
    before, lacking = _before_first_values(context, monitor, firsts), set()
    for track, first in firsts.items():
        missing = context.settings.rules[track.metric].missing
        assert not isinstance(missing, str | None)
        earlier = _sums(before[track], missing)
        later = _sums(monitor.totals_of(track), missing) - earlier
        all_lack = Track(track.metric) in lacking
        if (first.folded or all_lack) and later[0].sum() < FEWEST_LATER * earlier[0].sum():
            yield Fault(Kind.SILENT.value, track.metric, segment=track.segment)
        elif (all_lack and later[0].any()) or _lack_values(earlier.sum(axis=1), later.sum(axis=1)):
            lacking.add(track)
            yield from _mended(context, track, earlier, later)


def _before_first_values(context: Context, monitor: Monitor, firsts: Mapping[Track, FirstValue]) -> dict[Track, Tally]:
    """The part of each track's totals that is from the epochs which had opened by its first value."""
    progress, places = context.progress, context.settings.segmentation.places
    tallies = {track: Tally.empty(len(context.settings.arms)) for track in firsts}
    for number in range(min(max((first.opened for first in firsts.values()), default=0), progress.epochs.folded)):
        epoch = context.ledger.epochs.summary(number)
        for track in (track for track, first in firsts.items() if number < first.opened):
            if not track.segment or track in monitor.guardrails:
                tallies[track] += epoch.of(track).tally
            elif number >= progress.faults.since and (sums := epoch.segments.get(track.metric)):
                # A ratio's term has only the figures of its segment, which start again with the periods.
                tallies[track] += sums.tally.row(places[track.segment])
    return tallies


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
            yield Fault(Kind.UNREPORTED.value, track.metric, name, unknown=float(pulls), segment=track.segment)
            continue
        change = part * pulls * (later[1, arm] / since - earlier[1, arm] / earlier[0, arm])
        added = pulls**2 * (1 - (1 - part) ** 2) * variance / since
        yield Fault(Kind.UNREPORTED.value, track.metric, name, float(change), float(added), segment=track.segment)
