"""Reports that stop, in all arms or in one. Where `missing` is a number, those pulls count as if nothing had happened.

No data tells that from rewards that truly ceased. So a long run of pulls with no event is a fault unless a report of
the value `missing` shows that they are still heard. Only the longest run counts, so one that recurs, as when a shop
closes at weekends, matters less and less. docs/guarantee.md says what cannot be seen.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.faults import Fault, Kind
from stoprule.policies.core.names import quoted
from stoprule.policies.core.tracks import Track
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.monitor import Monitor
from stoprule.policies.wording.claims import where
from stoprule.server.machine.context import Context
from stoprule.server.machine.health.unreported import distances, mended

UNLIKE_ITSELF = 20.0
"""In nats, how unlikely a run must be at the rate of the pulls outside it. This leaves room for rates that move."""
UNLIKE_OTHERS = 7.0
"""One arm's run must also be so unlikely at the other arms' rate. At an even split, they have had 11 events."""
FEWEST_EPOCHS = 4
"""Events in fewer epochs may be one burst, and show no rate."""
PATIENCE = 3
"""An arm that was never heard from may truly have no events, so it holds an answer only until so many periods count."""


def stopped(context: Context, monitor: Monitor) -> Iterator[Fault]:
    faults, numbers = context.progress.faults, range(context.progress.epochs.folded)
    if not (tracks := faults.watched(context.settings)) or not numbers:
        return
    epochs = [context.ledger.epochs.summary(number) for number in numbers]
    counted = np.array([number >= faults.since and not faults.is_skipped(number) for number in numbers])
    for key, track in tracks.items():
        sums = np.array([distances(context, track, epoch.of(track).tally) for epoch in epochs])
        blanks, unheard = faults.blanks.get(key, {}), faults.unheard.get(key, -1)
        yield from _Reports(context, monitor, track, sums, counted, blanks, unheard).faults()


def unheard_warnings(context: Context, verdict: Verdict, faults: tuple[Fault, ...]) -> Iterator[WarningDetail]:
    """If the answer rests on an arm that may have no events or may have no reports."""
    settings, tests = context.settings, (*verdict.evidence, *verdict.unlisted)
    legs = {settings.shared_control, *verdict.arms, *(test.arm for test in tests)}
    if found := [own for own in faults if own.kind == Kind.UNHEARD and settings.arms.index(own.arm or "") in legs]:
        first = found[0]
        what = "rewards" if first.metric is None else f"values of {quoted(first.metric)}"
        what += f" {where(first.segment)}" if first.segment else ""
        message = (
            f"The other arms have had {what} while {quoted(first.arm or '')} has had none. The answer takes that at"
            " face value, as nothing shows whether its reports are missing."
        )
        remedy = "Check that they are sent for that arm. If they are, the answer stands. If not, run it again."
        yield WarningDetail("no_rewards", Severity.CRITICAL, message, remedy)


@dataclass(frozen=True)
class _Reports:
    context: Context
    monitor: Monitor
    track: Track
    sums: Floats
    """By epoch, as `distances` gives them."""
    counted: Bools
    """The epochs that the claim is about."""
    blanks: dict[int, int]
    unheard: int
    """Every arm has had reports in each epoch after this one, so a run that lies among those is no silence."""

    def faults(self) -> Iterator[Fault]:
        whole, silent = self.sums.sum(axis=2), np.zeros(self.sums[:, 0].shape, dtype=bool)
        begun = np.cumsum(whole[:, 2]) > 0  # The pulls before the first value are `unreported`.
        dead = _longest(whole[:, 2] == 0, whole[:, 0] * self.counted * begun)
        dead &= _is_silence(whole * begun[:, None], dead, max(self.blanks.values(), default=-1))
        silent[dead] = self._lacks_reports(dead)
        for arm in range(self.sums.shape[-1]):
            own, blank = self.sums[:, :, arm], self.blanks.get(arm, -1)
            surprise = -_events(whole) * np.log1p(-own[:, 0] / (whole[:, 0] + 1))
            run, was_heard = _longest(own[:, 2] == 0, surprise * self.counted), own[:, 2].any()
            if surprise[run].sum() < UNLIKE_OTHERS or not (_is_silence(own, run, blank) if was_heard else blank < 0):
                continue
            if not self._lacks_reports(run):
                continue
            flatters = self._helps_an_arm_pass(arm, whole[run, 1].sum())
            if not run[-1] or (was_heard and flatters):
                silent[run, arm] = True
            else:
                yield self._unheard(arm, holds=flatters)
        if silent.any():
            pulls, sums = whole[:, 0] * self.counted, self.sums * self.counted[:, None, None]
            lacking = (sums * silent[:, None]).sum(axis=0)
            parts = pulls @ silent / pulls.sum()
            yield from mended(self.monitor, Kind.STOPPED, self.track, lacking, sums.sum(axis=0) - lacking, parts)

    def _lacks_reports(self, run: Bools) -> bool:
        return bool(run[: self.unheard + 1].any())

    def _helps_an_arm_pass(self, arm: int, distance: float) -> bool:
        """Otherwise it only puts an arm out, and one that is truly broken must not be kept waiting."""
        metric = self.track.metric
        designs = (own for on, own in self.context.settings.questions if metric in (on.metric, *own.reward.terms[:1]))
        return any((own.goal.sign * distance < 0) != (arm == own.control) for own in designs)

    def _unheard(self, arm: int, *, holds: bool) -> Fault:
        calendar, (metric, segment) = self.context.progress.clock.calendar, self.track
        waits = holds and calendar and 0 < calendar.closed - calendar.skipped < PATIENCE
        unknown = float(self.sums[:, 0, arm].sum()) if waits else 0.0
        return Fault(Kind.UNHEARD.value, metric, self.context.settings.arms[arm], unknown=unknown, segment=segment)


def _longest(quiet: Bools, weights: Floats) -> Bools:
    """The run of quiet epochs that weighs the most, if any has a weight."""
    runs = np.cumsum(~quiet)
    totals = np.bincount(runs, weights * quiet)
    return np.asarray(quiet & (runs == totals.argmax()) & totals.any())


def _events(sums: Floats) -> Floats:
    """How many events of one size would be as steady as these. For conversions it is their number."""
    return np.asarray(sums[..., 1] ** 2 / np.where(sums[..., 2] > 0, sums[..., 2], np.inf))


def _is_silence(sums: Floats, run: Bools, blank: int) -> bool:
    """`blank` is the latest epoch with a report of the value `missing`. Well into the run, that clears it."""

    def is_unlikely(epochs: Bools) -> bool:
        return bool(_events(sums.sum(axis=0)) * np.log1p(sums[epochs, 0].sum() / sums[~run, 0].sum()) >= UNLIKE_ITSELF)

    if np.count_nonzero(sums[:, 2]) < FEWEST_EPOCHS or not is_unlikely(run):
        return False
    return not (blank >= 0 and run[blank] and is_unlikely(run & (np.arange(len(run)) < blank)))
