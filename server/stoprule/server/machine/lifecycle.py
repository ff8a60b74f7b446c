"""What follows from any change, and from time passing: epochs close and fold, and the experiment may end."""

from dataclasses import dataclass, replace

import numpy as np

from stoprule.policies.certificate import Grounds
from stoprule.policies.core.claims import Reason
from stoprule.policies.core.faults import Fault
from stoprule.policies.core.results import Outcome, Result
from stoprule.server.machine.announcing import Announcer
from stoprule.server.machine.assumptions import assumptions
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.epochs.folding import Folding
from stoprule.server.machine.epochs.periods import Timekeeper
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.health.health import Health
from stoprule.server.machine.health.known_faults import known_faults
from stoprule.server.machine.identity import NEVER
from stoprule.wire.types.history import Action
from stoprule.wire.types.settings import AfterResult


@dataclass(frozen=True)
class Lifecycle:
    context: Context
    evidence: Evidence
    planner: Planner
    timekeeper: Timekeeper
    folding: Folding
    health: Health
    announcer: Announcer

    def advance(self, now: int) -> None:
        context, progress, epochs = self.context, self.context.progress, self.context.progress.epochs
        if context.is_closed:
            return
        if progress.clock.calendar or progress.clock.stretch:
            self.timekeeper.keep_time(now)
        if not (enrolling := context.is_enrolling(now)):
            epochs.stop_filling(whole=context.budget_left == 0)
            self.timekeeper.read_at_the_end(now)
        if context.timetable.lease:  # Only the epochs of leased weights have an end.
            epochs.close_lapsed(now, held=context.expiry_is_held(now))
        if (foldable := epochs.can_fold) and now >= context.folds_held_until:
            self.folding.fold_complete(now)
            self.health.examine(folded=True)
            if progress.steering.retired or progress.standing.blocked:
                self.planner.check_blocked()
            foldable = epochs.can_fold
        if epochs.unmeasured:
            self.folding.measure_lagging()
        if progress.standing.has_findings and not context.result:
            self.announcer.announce(now)
        if progress.faults.withheld and not progress.standing.answered:
            progress.faults.withhold(None)
        if progress.standing.answered or progress.standing.blocked or not enrolling:
            self._conclude(now)
            foldable = epochs.can_fold
        if not context.is_closed:
            progress.clock.set_due(self._next_due(now, foldable=foldable))
            self.health.announce()

    def cancel(self) -> None:
        if self.context.progress.steering.measuring:
            self._end_measuring(by_caller=True)
        elif not self.context.result or self.context.result.outcome is not Outcome.CANCELLED:
            self.context.check_running()
            self._end_without_answer(Reason.CANCELLED)

    def stop_measuring(self) -> None:
        self.folding.measure_lagging(everything=True)
        self.context.close()
        self.planner.forget_all()

    def _end_measuring(self, *, by_caller: bool) -> None:
        self.stop_measuring()
        self.context.record(Action.STOPPED_MEASURING, {"measuring": True}, {"measuring": False}, by_caller=by_caller)

    def _conclude(self, now: int) -> None:
        context, progress, answered = self.context, self.context.progress, self.context.progress.standing.answered
        if not context.result:
            # An answer that still lacks some periods cannot get them once the pulls have ended.
            only_waits = answered and not progress.clock.awaits_periods
            if answered and progress.clock.may_answer(context.timetable, progress.epochs.folded, now):
                if not self.health.stays_withheld():
                    self._end_with_answer(now)
                if progress.faults.withheld and not progress.epochs.open and self._reason_to_end(now):
                    self._announce_the_last(now)
                    self._end_withheld(now)
            elif not only_waits and not progress.epochs.open and (reason := self._reason_to_end(now)):
                self._announce_the_last(now)
                self._end_without_answer(reason)
        if progress.steering.measuring and not progress.epochs.open and self._reason_to_end(now):
            self._end_measuring(by_caller=False)

    def _announce_the_last(self, now: int) -> None:
        """If the pulls end within the first week, the arms that its one reading certifies are part of the result."""
        if self.context.settings.announces and (calendar := self.context.progress.clock.calendar) and calendar.reading:
            self.announcer.announce(now, ending=True)

    def _reason_to_end(self, now: int) -> Reason | None:
        if self.context.budget_left == 0:
            return Reason.BUDGET
        if now >= self.context.timetable.deadline:
            return Reason.DEADLINE
        return Reason.RETIRED_IN_THE_WAY if self.context.progress.standing.blocked else None

    def _end_with_answer(self, now: int) -> None:
        """It goes on instead if known faults could reverse the answer."""
        settings, progress, policy = self.context.settings, self.context.progress, self.evidence.policy
        if not (verdict := policy.verdict()):
            return
        if gone := set(verdict.arms).intersection(progress.steering.withdrawn).difference(progress.standing.certified):
            self._end_without_answer(Reason.ANSWER_WITHDRAWN, settings.arms[min(gone)])
            return
        faded, keep = bool(settings.min_duration) and verdict.faded, settings.after_result == AfterResult.KEEP
        if self.health.has_mismatch:
            self._finish(self._grounds().abandon(Reason.MISMATCH), faded=faded, keep=keep)
            return
        faults = () if verdict.claim.reason else self.health.review(verdict, now)
        if progress.faults.withheld and not verdict.claim.reason:
            return
        self._finish(self._grounds().certify(self.announcer.as_served(verdict)), faults, faded=faded, keep=keep)

    def _end_withheld(self, now: int) -> None:
        if verdict := self.evidence.policy.verdict():
            faults = known_faults(self.context, self.evidence.monitor, verdict, now)
            faded = bool(self.context.settings.min_duration) and verdict.faded
            self._finish(self._grounds().abandon(Reason.FAULTS), faults, faded=faded)

    def _end_without_answer(self, reason: Reason, subject: str | None = None) -> None:
        self._finish(self._grounds().abandon(reason, subject))

    def _grounds(self) -> Grounds:
        """Traffic gets the best of several arms by the estimates that a status shows, and a retired one comes last."""
        context, monitor, scores = self.context, self.evidence.monitor, None
        if context.settings.wants_several:
            scores = context.settings.goal.sign * monitor.means(monitor.main)
            scores[context.progress.steering.retired] = -np.inf
        return Grounds.of(monitor.policy, monitor.totals, context.progress.pulls.issued, scores)

    def _finish(
        self, result: Result, faults: tuple[Fault, ...] = (), *, faded: bool = False, keep: bool = False
    ) -> None:
        """The certificate gains what the policy could not know: how the service was used."""
        if result.arm is not None and (undone := self.announcer.undone()):
            result, faults = self._grounds().abandon(Reason.LATER_FAULTS, undone[0]), undone[1]
        self.folding.measure_lagging(everything=not keep)
        stands = result.complete and self.context.settings.heeds_faults
        warnings = self.health.for_certificate(faults, faded=faded, stands=stands)
        self.context.progress.faults.withhold(None)
        completed = replace(
            result.certificate,
            assumptions=(*result.certificate.assumptions, *assumptions(self.context, self.evidence.policy)),
            warnings=tuple(warning.text for warning in warnings),
            warning_details=warnings,
            faults=faults,
            was_withheld=self.context.progress.faults.was_withheld,
        )
        self.context.finish(replace(result, certificate=completed), keep=keep)
        if not keep:
            self.planner.forget_all()
        self.health.announce()

    def _next_due(self, now: int, *, foldable: bool) -> int | None:
        context, progress, timetable = self.context, self.context.progress, self.context.timetable
        held_until = NEVER if progress.steering.hold_expiry else context.expiry_held_until
        fillings = progress.epochs.filling.values()
        times = [max(epoch.closes or NEVER, held_until if epoch.stragglers else 0) for epoch in fillings]
        times.append(timetable.deadline if now < timetable.deadline else NEVER)
        waits = progress.standing.answered and not progress.faults.withheld
        if progress.clock.calendar or progress.clock.stretch or waits:
            times.append(self.timekeeper.next_split())
        if foldable:
            times.append(max(now, context.folds_held_until))
        if timetable.window and progress.pulls.pending:
            times.append(max((progress.pulls.oldest_issued or 0) + timetable.patience, held_until))
        return None if (due := min(times)) == NEVER else due
