"""The policy, and all that has been learned from the folded epochs. It is read from the ledger when first needed."""

from functools import cached_property

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.readings import Standing
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.design.goals import Goal
from stoprule.policies.estimation.estimator import Estimator
from stoprule.policies.estimation.harm import Harm, falls_short, main_bar
from stoprule.policies.monitor import Measurement, Monitor
from stoprule.policies.policy import Policy
from stoprule.server.machine.context import Context


class Evidence:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._estimates: dict[Estimator, tuple[Floats, Floats | None]] = {}

    @cached_property
    def monitor(self) -> Monitor:
        return self._context.ledger.epochs.learned(self._context.design)

    @property
    def policy(self) -> Policy:
        return self.monitor.policy

    @property
    def learner(self) -> Measurement:
        """The one that the open epochs fold into. After a rollout it is a new one."""
        return self.monitor.afresh or self.monitor

    def estimates(self, measurement: Measurement, estimator: Estimator) -> tuple[Floats, Floats | None]:
        if estimator not in self._estimates:
            self._estimates[estimator] = estimator.estimates(measurement.means(estimator))
        return self._estimates[estimator]

    def harm_of(self, arm: int) -> Harm:
        """What the holdouts, running or ended, have proved against the arm."""
        holdouts = [each for each in (*self.monitor.earlier, self.monitor.afresh) if each and each.totals.count[arm]]
        design = self.monitor.design

        def proved(bar: Goal | None, track: Track) -> bool:
            parts = ((each, each.on(track)) for each in holdouts if arm != design.shared_control)
            return any(bar and falls_short(bar, arm, part.design, *self.estimates(each, part)) for each, part in parts)

        past = tuple(track for track, own in design.guardrails.items() if not track.segment and proved(own.goal, track))
        return Harm(proved(main_bar(design), MAIN), past)

    def standings(self, estimator: Estimator) -> list[Standing] | None:
        return self.monitor.standings(estimator)

    def failed_guardrails(self) -> dict[Track, list[int]]:
        """For each guardrail, the arms that are certified to fail it."""
        return {
            track: [arm for arm, standing in enumerate(self.standings(part) or ()) if standing is Standing.FAILED]
            for track, part in self.monitor.guardrails.items()
        }

    def unsafe_arms(self) -> list[int]:
        return [arm for arms in self.failed_guardrails().values() for arm in arms]

    def start(self) -> None:
        self.monitor = self._context.identity.new_monitor(self._context.design)
        self.save()

    def save(self, leader: int | None = None) -> None:
        self._context.ledger.epochs.save_learned(self.monitor)
        self._context.progress.standing.note_saved(leader)
        self._estimates.clear()

    def unload(self) -> None:
        vars(self).pop("monitor", None)
        self._estimates.clear()

    def take_in_added_arm(self) -> None:
        self.unload()
        self.save()
        standing = self._context.progress.standing
        standing.note_verdict(standing.outlook, answered=self.policy.verdict() is not None)

    def follow_rollout(self, *, holdout: bool) -> bool:
        """Start on another rollout. Says whether the measurement of the one before is kept."""
        kept = self.monitor.follow_rollout(holdout=holdout)
        self.save()
        return kept
