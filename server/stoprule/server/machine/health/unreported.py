"""A metric whose reporting began after the pulls did. Until then every pull counted as `missing`, in all arms alike.

That draws each difference towards 0, which helps "none" and "no worse". A first value may also be late because events
are rare or slow, so the pulls before it are a fault only if the later ones show that they lack something.
"""

import math
from collections.abc import Iterable, Iterator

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
    """Of all the pulls, and then of each guarded segment. What all the pulls lacked, each segment lacked too."""
    faults, segments = context.progress.faults, context.settings.segmentation.segments
    firsts = {Track(name or None): first for name, first in sorted(faults.first_values.items())}
    for name, own in sorted(faults.first_in_segments.items()):
        firsts |= {Track(name or None, segments[place]): first for place, first in sorted(own.items())}
    lacking, folded = set(), context.progress.epochs.folded
    skipped = [number for end, start in faults.skipped.items() for number in range(start, end)]
    for track, first in firsts.items():
        before = (number for number in range(min(first.opened, folded)) if not faults.is_skipped(number))
        earlier = _within(context, monitor, track, before)
        later = (
            distances(context, track, monitor.totals_of(track)) - earlier - _within(context, monitor, track, skipped)
        )
        all_lack = Track(track.metric) in lacking
        if (first.folded or all_lack) and later[0].sum() < FEWEST_LATER * earlier[0].sum():
            yield Fault(Kind.SILENT.value, track.metric, segment=track.segment)
        elif (all_lack and later[0].any()) or _lack_values(earlier.sum(axis=1), later.sum(axis=1)):
            lacking.add(track)
            parts = np.full(earlier.shape[1], earlier[0].sum() / (earlier + later)[0].sum())
            yield from mended(monitor, Kind.UNREPORTED, track, earlier, later, parts)


def _within(context: Context, monitor: Monitor, track: Track, numbers: Iterable[int]) -> Floats:
    """The part of the track's totals that is from these epochs, as `distances`."""
    tally = Tally.empty(len(context.settings.arms))
    for number in numbers:
        epoch = context.ledger.epochs.summary(number)
        if not track.segment or track in monitor.guardrails:
            tally += epoch.of(track).tally
        elif number >= context.progress.faults.since and (sums := epoch.segments.get(track.metric)):
            # A ratio's term has only the figures of its segment, which start again with the periods.
            tally += sums.tally.row(context.settings.segmentation.places[track.segment])
    return distances(context, track, tally)


def distances(context: Context, track: Track, tally: Tally) -> Floats:
    """By arm: the count, and the sum and the squares of the values' distances from `missing`."""
    missing = context.settings.rules[track.metric].missing
    assert not isinstance(missing, str | None)
    distance = tally.mean - missing
    return np.array([tally.count, tally.count * distance, tally.squares + tally.count * distance**2])


def _lack_values(earlier: Floats, later: Floats) -> bool:
    if not earlier[0] or not later[0]:
        return False
    (before, since), (count, total, squares) = (own[1] / own[0] for own in (earlier, later)), earlier + later
    error = math.sqrt(max(squares - total**2 / count, 0) / (earlier[0] * later[0]))
    return bool(abs(before) < LACKING * abs(since) and abs(since - before) > ERRORS * error)


def mended(
    monitor: Monitor, kind: Kind, track: Track, lacking: Floats, sound: Floats, parts: Floats
) -> Iterator[Fault]:
    """Each arm's `lacking` pulls get the mean of its `sound` ones, so its mean is only as sure as those make it.

    `parts` says how much of each arm's average they make up.
    """
    count, total, squares = sound.sum(axis=1)
    variance = max(squares - total**2 / count, 0) / count if count else 0
    for arm in np.flatnonzero(lacking[0]).tolist():
        name, pulls, part = monitor.design.arms[arm], float(monitor.totals_of(track).count[arm]), parts[arm]
        if not (own := sound[0, arm]):
            yield Fault(kind.value, track.metric, name, unknown=pulls, segment=track.segment)
            continue
        change = part * pulls * (sound[1, arm] / own - lacking[1, arm] / lacking[0, arm])
        added = pulls**2 * (1 - (1 - part) ** 2) * variance / own
        yield Fault(kind.value, track.metric, name, float(change), float(added), segment=track.segment)
