"""The faults that the server knows of in the folded epochs, as a certificate lists them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.faults import Fault, Kind
from stoprule.policies.core.tracks import Track
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.design.metrics import Combine
from stoprule.policies.monitor import Monitor
from stoprule.server.machine.context import Context
from stoprule.server.machine.health.faults import silent_metrics, silent_segments
from stoprule.server.machine.health.records import Amount, FaultSums
from stoprule.server.machine.health.stopped import stopped
from stoprule.server.machine.health.unreported import unreported


def known_faults(context: Context, monitor: Monitor, verdict: Verdict, now: int) -> tuple[Fault, ...]:
    span = range(context.progress.faults.since, context.progress.epochs.folded)
    faults = [*faults_within(context, monitor, span, now), *_only_counted(context), *unreported(context, monitor)]
    faults += stopped(context, monitor)
    faults += [Fault(Kind.SILENT.value, metric) for metric in silent_metrics(context.settings, context.progress)]
    for metric in context.settings.guarded_places:
        silent = silent_segments(context.settings, context.progress, metric)
        faults += [Fault(Kind.SILENT.value, metric, segment=segment) for segment in silent]
    if any(use.uneven for track, use in monitor.covariate_uses().items() if track.metric in context.settings.deciding):
        faults.append(Fault(Kind.COVARIATE.value))
    if context.settings.min_duration and verdict.faded:
        faults.append(Fault(Kind.FADED.value))
    return tuple(faults)


def faults_within(context: Context, monitor: Monitor, span: range, now: int) -> Iterator[Fault]:
    """Those that are kept as sums, as if all the folded pulls were as faulty as those of these epochs.

    A fault that takes some time to show is scaled up from the pulls that are old enough to have shown it. Pulls from
    before a restart, or of a period that does not count, are no part of the claim. They only stand in while none that
    is part of it is old enough.
    """
    faults, folded = context.progress.faults, context.progress.epochs.folded
    cells = {cell: sums for cell, sums in faults.before(folded).items() if (cell.until or folded) <= span.stop}
    old_epochs = {cell: min(_epochs_older(context, sums, now), span.stop) for cell, sums in cells.items()}
    weights = _weights(context, monitor, span, old_epochs.values()) if cells else {}
    pulls = monitor.totals.count + monitor.main.missing
    segments = {None: None} | dict(enumerate(context.settings.segmentation.segments))
    found: dict[tuple[str, str, int, int | None], Floats] = defaultdict(lambda: np.zeros(3))
    for cell, sums in cells.items():
        kind, metric, arm, amount, _, until, place = cell
        of_all, of_claim = weights[old_epochs[cell]]
        is_in_claim = span.start < (until or folded) and not faults.is_skipped(sums.newest)
        if not is_in_claim and of_claim.any():
            continue
        weight = (of_claim if is_in_claim else of_all)[arm]
        scale = pulls[arm] / weight if weight else 1.0
        if amount == Amount.UNKNOWN:
            found[kind, metric, arm, place][2] += scale * sums.weight
        else:
            track = Track(metric or None, segments[place])
            centre = monitor.totals_of(track).mean[arm] if amount == Amount.REWARD else 0.0
            change, squares = sums.about(float(centre))
            found[kind, metric, arm, place][:2] += scale * change, scale**2 * squares
    for kind, metric, arm, place in sorted(found, key=lambda key: (-1 if key[3] is None else key[3], *key[:3])):
        change, variance, unknown = found[kind, metric, arm, place].tolist()
        yield Fault(kind, metric or None, context.settings.arms[arm], change, variance, unknown, segments[place])


def _epochs_older(context: Context, sums: FaultSums, now: int) -> int:
    """How many of the folded epochs have pulls that expired at least as long ago as the slowest of these took."""
    progress, counts = context.progress, context.progress.pulls
    if not sums.delay:
        return progress.epochs.folded
    issued = now - context.timetable.patience - sums.delay
    first_young = (
        context.identity.paced_id(issued) if counts.small_ids else counts.last_id - counts.last_issued + issued
    )
    young = context.ledger.pulls.starting_at(max(first_young, 0), 1)
    older = int(young["epoch"][0]) if len(young) else progress.epochs.folded
    return min(max(older, sums.newest + 1), progress.epochs.folded)


def _weights(context: Context, monitor: Monitor, span: range, ends: Iterable[int]) -> dict[int, Floats]:
    """For each of these numbers of epochs: the weight of each arm's pulls in them, and in those that the claim covers.

    See `Context.note_faults`.
    """
    folded, wanted, by_share = context.progress.epochs.folded, set(ends), bool(context.progress.clock.calendar)
    if wanted == {folded} and not by_share:
        return {folded: np.ones((2, 1)) * (monitor.totals.count + monitor.main.missing)}
    total, weights = np.zeros((2, len(context.settings.arms))), {}
    for number in range(max(wanted)):
        epoch = context.ledger.epochs.summary(number)
        pulls = epoch.tally.count + epoch.missing
        covered = number in span and not context.progress.faults.is_skipped(number)
        total = total + np.outer([1, covered], pulls / np.where(by_share & (epoch.shares > 0), epoch.shares, 1))
        if number + 1 in wanted:
            weights[number + 1] = total
    return weights


def _only_counted(context: Context) -> Iterator[Fault]:
    """Formats 1 and 2 kept only the totals of faults, and not their arms or their values."""
    settings, progress = context.settings, context.progress
    by_metric = [settings.rules[name] for name in settings.reported(settings.deciding)]
    biased = any(not rules.counts_worst or rules.combine != Combine.FIRST for rules in by_metric)
    for kind, count in progress.faults.only_counted.items():
        if biased or kind != Kind.REFUSED:
            yield Fault(kind, unknown=float(count))
