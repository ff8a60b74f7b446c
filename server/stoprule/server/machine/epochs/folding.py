"""Folding complete epochs into the evidence.

Epochs fold in the order they opened, and only when complete. Successes tend to arrive before failures, so counting
rewards as they arrive would certify false answers.
"""

from dataclasses import dataclass, replace

import numpy as np

from stoprule.policies.core.epochs import Epoch, Periods
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.epochs.sums import EpochPulls, without_withdrawn
from stoprule.server.machine.identity import moment_of
from stoprule.server.machine.ledger import OpenEpoch
from stoprule.server.machine.pull_records import layout_of, new_pulls

PULLS_AT_ONCE = 50_000
"""After folding this many pulls, the experiment lets other calls through before it goes on."""
_PULLS_A_FOLD_IS_WORTH = 500
_MOST_UNMEASURED = 200
"""The epochs that may wait for lagging metrics. They are part of the progress, which every call writes."""


@dataclass(frozen=True)
class Folding:
    context: Context
    evidence: Evidence
    planner: Planner

    def fold_complete(self, now: int) -> None:
        """It stops at an answer or an arm to announce, or when other calls have waited long enough."""
        context, progress, monitor = self.context, self.context.progress, self.evidence.learner
        epochs, work, first = progress.epochs, 0, progress.epochs.folded
        while epochs.can_fold and work < PULLS_AT_ONCE:
            work += _PULLS_A_FOLD_IS_WORTH + epochs.open[0].drawn + len(context.settings.arms)
            self._fold(epochs.open[0], now)
            answered = (progress.standing.answered or progress.standing.has_findings) and not context.result
            if (answered and progress.clock.may_answer(context.timetable, epochs.folded, now)) or context.must_yield():
                break
        self.planner.forget_folded(since=first)
        scores = np.where(monitor.totals.count > 0, context.settings.goal.sign * monitor.main.means(), -np.inf)
        scores[self.evidence.unsafe_arms()] = -np.inf
        self.evidence.save(leader=int(np.argmax(scores)))

    def measure_lagging(self, *, everything: bool = False) -> None:
        """Take in the metrics of folded epochs, once they are all there or the backlog has passed them."""
        context, settings, epochs = self.context, self.context.settings, self.context.progress.epochs
        waiting, overdue = epochs.unmeasured, context.progress.pulls.issued - settings.max_backlog
        before = len(waiting)
        while waiting and (
            everything or waiting[0].lacking <= 0 or waiting[0].pulls < overdue or len(waiting) > _MOST_UNMEASURED
        ):
            learner, lagging = self.evidence.learner, epochs.stop_awaiting_values()
            # A deciding ratio's terms are in the summary, and were measured when it was folded.
            blank = replace(context.ledger.epochs.summary(lagging.number), tracks={}, segments={})
            epoch = self._pulls_of(lagging).add_sums(blank, settings.measured, learner)
            learner.measure(without_withdrawn(epoch, context.progress.steering.withdrawn, settings))
        if len(waiting) < before:
            self.evidence.save()

    def _fold(self, oldest: OpenEpoch, now: int) -> None:
        context, progress, policy = self.context, self.context.progress, self.evidence.policy
        epoch, lacking = self._summarise(oldest)
        epoch = without_withdrawn(epoch, progress.steering.withdrawn, context.settings)
        calendar, dates = progress.clock.calendar, progress.clock.dates
        if calendar and now <= calendar.reads_until and oldest.drawn and not context.result:
            epoch = replace(epoch, closes=Periods(0, moment_of(calendar.folding_start), moment_of(now)))
        self.evidence.learner.fold(epoch)
        if not context.result:
            progress.standing.note_verdict(policy.outlook(epoch.shares), answered=policy.verdict() is not None)
            # Within a period the tests stand still while the means move on, so only its end may announce an arm.
            progress.standing.note_findings(found=bool(epoch.closes or not calendar) and any(policy.findings()))
        context.ledger.epochs.save_folded(oldest.number, epoch, progress.standing.outlook, now)
        if progress.rewards.early and oldest.first_id and context.baseline is not None:
            progress.rewards.early.fold(epoch, context.baseline, others=len(progress.epochs.open) > 1)
        if calendar:
            calendar.note_folded(epoch.closes, restarts=epoch.restarts)
        if epoch.restarts:
            progress.faults.note_restart(oldest.number)
        elif epoch.closes and epoch.closes.count:
            progress.faults.note_closing(oldest.number, skipped=bool(epoch.closes.skipped))
        if dates and oldest.first_id:
            dates.cover(*(min(context.identity.paced_time(pull), now) for pull in (oldest.first_id, oldest.last_id)))
        progress.epochs.fold_oldest(lacking=lacking, pulls=progress.pulls.issued)

    def _summarise(self, epoch: OpenEpoch) -> tuple[Epoch, int]:
        """With no window, metrics that decide nothing may lag. Those are left out, and their lacking values counted."""
        settings, learner = self.context.settings, self.evidence.learner
        if epoch.drawn and not epoch.first_id:
            return learner.scored(self.context.ledger.epochs.summary(epoch.number)), 0
        pulls, measured = self._pulls_of(epoch), () if settings.window else settings.measured
        for key, track in (faults := self.context.progress.faults).watched(settings).items():
            if arms := pulls.arms_with_blanks(track):
                faults.note_blanks(key, arms, epoch.number)
            if pulls.has_unheard_arm(track):
                faults.note_unheard(key, epoch.number)
        lacking = pulls.lacking(settings.reported(measured))
        names = [name for name in settings.metrics if not (lacking and name in measured)]
        blank = Epoch.empty(self.planner.plan_of(epoch.number).shares)
        blank = replace(blank, whole=epoch.whole, closes=self._closed_by(epoch))
        if not epoch.length and not epoch.closes:  # It only moves the calendar, or is a cohort with no traffic.
            queued = self.context.ledger.epochs.summary(epoch.number)
            blank = replace(blank, closes=queued.closes, restarts=queued.restarts)
        return pulls.add_sums(blank, [None, *names], learner), lacking

    def _pulls_of(self, epoch: OpenEpoch) -> EpochPulls:
        context = self.context
        pulls = context.ledger.pulls.of_epoch(epoch) if epoch.drawn else new_pulls(0, *layout_of(context.settings))
        return EpochPulls(context.settings, context.identity.columns, pulls)

    def _closed_by(self, epoch: OpenEpoch) -> Periods | None:
        if not epoch.closes or not (calendar := self.context.progress.clock.calendar):
            return None
        start, end = (
            calendar.folding_start + (calendar.closed + count) * self.context.timetable.period
            for count in (0, epoch.closes)
        )
        return Periods(epoch.closes, moment_of(start), moment_of(end))
