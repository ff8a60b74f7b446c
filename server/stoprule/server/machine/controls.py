"""Changing how a running experiment spends its traffic."""

from collections.abc import Mapping

from stoprule.policies.certificate import CANCELLED
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.results import Outcome
from stoprule.policies.policy import Policy
from stoprule.server.machine.conclusion import end_without_answer
from stoprule.server.machine.events import Steered
from stoprule.server.machine.lifecycle import advance, check_blocked
from stoprule.server.machine.periods import keep_time
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.failures import FailedPreconditionError

Shares = Mapping[str, float]


def check_steerable(experiment: Experiment, field: str) -> None:
    if experiment.policy.reads_tapes:
        raise FailedPreconditionError(f"{field}: {unsteerable(experiment.policy)}")


def update(
    experiment: Experiment, weights: Shares, floors: Shares | None, caps: Shares | None, hold: bool | None, now: int
) -> None:
    """Change what is given, and leave the rest."""
    settings, steering = experiment.settings, experiment.progress.steering
    experiment.check_running()
    if not weights and floors is None and caps is None and hold is None:
        raise InvalidArgumentError("weights", "are required, or else floors, caps or hold_expiry")
    if weights:
        if not experiment.policy.follows_weights:
            raise FailedPreconditionError(f"weights: the policy {settings.policy!r} chooses its own split")
        _check_some_left(experiment, weights, steering.retired)
    if floors or caps:
        check_steerable(experiment, "floors" if floors else "caps")
    if hold and not settings.window:
        raise FailedPreconditionError("hold_expiry: the experiment has no window, so nothing expires")
    floors, caps = experiment.floors if floors is None else floors, experiment.caps if caps is None else caps
    settings.check_limits(floors, caps, steering.retired)
    keep_time(experiment, now)

    changes = {"weights": weights or experiment.weights, "floors": floors, "caps": caps}
    changes = {name: value for name, value in changes.items() if value != getattr(experiment, name)}
    experiment.progress.set_shares(changes)
    if changes and not experiment.policy.needs_whole_epochs:
        experiment.progress.replan()
    if hold is not None:
        experiment.progress.set_hold(hold)
    _done(experiment, "updated", now)


def set_paused(experiment: Experiment, paused: bool, now: int) -> None:
    experiment.check_running()
    experiment.progress.set_paused(paused, now)
    _done(experiment, "paused" if paused else "resumed", now)


def cancel(experiment: Experiment) -> None:
    if not experiment.result or experiment.result.outcome is not Outcome.CANCELLED:
        experiment.check_running()
        end_without_answer(experiment, Outcome.CANCELLED, CANCELLED)


def prune(experiment: Experiment) -> None:
    """Give up a finished experiment's pulls. All that its certificate needs stays."""
    if not experiment.result:
        raise FailedPreconditionError(f"name: experiment {experiment.identity.name!r} has not finished")
    experiment.progress.prune()
    experiment.ledger.prune()


def retire(experiment: Experiment, arm: str, now: int) -> None:
    settings, steering = experiment.settings, experiment.progress.steering
    if arm not in settings.arms:
        raise InvalidArgumentError("arm", f"{arm!r} is not one of the arms")
    experiment.check_running()
    check_steerable(experiment, "arm")
    if (position := settings.arms.index(arm)) in steering.retired:
        return
    retired = [*steering.retired, position]
    settings.check_limits(experiment.floors, experiment.caps, retired)
    if experiment.weights and len(retired) < len(settings.arms):
        _check_some_left(experiment, experiment.weights, retired)
    keep_time(experiment, now)
    experiment.progress.retire(position)
    check_blocked(experiment)
    _done(experiment, "arm retired", now)


def _check_some_left(experiment: Experiment, weights: Shares, retired: list[int]) -> None:
    shares = experiment.settings.shares(weights, retired)
    shares[retired] = 0
    if not shares.any():
        raise InvalidArgumentError("weights", "would leave only retired arms with a share")


def _done(experiment: Experiment, change: str, now: int) -> None:
    experiment.announce(Steered(experiment.identity.name, change))
    advance(experiment, now)


def unsteerable(policy: Policy) -> str:
    return f'the policy {policy.name!r} must pick every pull itself; use "auto" or "fixed"'
