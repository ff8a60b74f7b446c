"""The policy, and all that has been learned from the folded epochs. It is read from the ledger when first needed."""

from functools import cached_property

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.readings import Standing
from stoprule.policies.core.tracks import Track
from stoprule.policies.estimation.estimator import Estimator
from stoprule.policies.monitor import Measurement, Monitor
from stoprule.policies.policy import Policy
from stoprule.server.machine.context import Context


class Evidence:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._estimates: dict[Estimator, tuple[Floats, Floats | None]] = {}

    @cached_property
    def monitor(self) -> Monitor:
        return self._context.ledger.epochs.learned(self._context.progress.steering.added)

    @property
    def policy(self) -> Policy:
        return self.monitor.policy

    @property
    def learner(self) -> Measurement:
        """The one that the open epochs fold into. After a rollout it is a new one."""
        return self.monitor.afresh or self.monitor

    def estimates(self, estimator: Estimator) -> tuple[Floats, Floats | None]:
        if estimator not in self._estimates:
            self._estimates[estimator] = estimator.estimates()
        return self._estimates[estimator]

    def standings(self, estimator: Estimator) -> list[Standing] | None:
        return estimator.standings(joint=bool(self.monitor.guardrails))

    def failed_guardrails(self) -> dict[Track, list[int]]:
        """For each guardrail, the arms that are certified to fail it."""
        return {
            track: [arm for arm, standing in enumerate(self.standings(part) or ()) if standing is Standing.FAILED]
            for track, part in self.monitor.guardrails.items()
        }

    def unsafe_arms(self) -> list[int]:
        return [arm for arms in self.failed_guardrails().values() for arm in arms]

    def start(self) -> None:
        self.monitor = self._context.identity.new_monitor()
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

    def measure_afresh(self, *, wanted: bool) -> None:
        """Drop what was measured since the latest rollout, and start again if that is wanted."""
        self.monitor.afresh = None
        if wanted:
            self.monitor.start_afresh()
        self.save()
