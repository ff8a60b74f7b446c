"""Creating an experiment."""

from collections.abc import Callable

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.monitoring.monitor import Monitor
from stoprule.policies.registry import create_policy
from stoprule.server.machine.cautions import fold_warnings
from stoprule.server.machine.controls import unsteerable
from stoprule.server.machine.events import Created, Event
from stoprule.server.machine.identity import Identity, Timetable
from stoprule.server.machine.ledger import Ledger
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.settings import AfterResult, Settings, check_name


class Draft:
    """An experiment that has no ledger yet. Check it, make its ledger, and start it."""

    def __init__(self, name: str, settings: Settings, *, uid: str, spare_seed: int, now: int) -> None:
        """`uid` is 32 hexadecimal digits. `spare_seed` serves if the settings have no seed."""
        check_name(name)
        seed = spare_seed if settings.seed is None else settings.seed
        self._policy = create_policy(settings.with_places(), seed)
        self.identity = Identity(name, uid, now, seed, self._policy.version, settings)

    def check(self) -> None:
        """Refuse steering that could not be honoured. A repeated create skips this, as its deadline may have passed."""
        timetable = Timetable.of(self.identity)
        for name in ("floors", "caps", "lease", "min_duration"):
            if getattr(self.identity.settings, name) and self._policy.reads_tapes:
                raise InvalidArgumentError(name, unsteerable(self._policy))
        if self.identity.settings.after_result == AfterResult.KEEP and self._policy.reads_tapes:
            raise InvalidArgumentError("after_result", unsteerable(self._policy))
        if timetable.deadline <= max(self.identity.created, timetable.earliest_answer):
            raise InvalidArgumentError("deadline", "must be in the future, and later than `min_duration`")
        if period := timetable.period:
            periods = max(1, -(-timetable.stretch // period))
            if timetable.deadline <= self.identity.created + periods * period:
                problem = f"must leave time for {periods:,} whole period{'s' * (periods > 1)} after the first pull"
                raise InvalidArgumentError("deadline", problem)

    def start(self, ledger: Ledger, announce: Callable[[Event], None]) -> Experiment:
        experiment = Experiment(self.identity, ledger, announce)
        experiment.monitor = Monitor(self._policy)
        experiment.remember()
        experiment.progress.note_findings(fold_warnings(experiment))
        advance(experiment, self.identity.created)
        announce(Created(self.identity.name))
        return experiment
