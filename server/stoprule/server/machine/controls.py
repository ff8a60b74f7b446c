"""Changing how a running experiment spends its traffic."""

from collections.abc import Mapping

from stoprule.policies.certificate import CANCELLED
from stoprule.policies.core.errors import InvalidArgumentError, check_number, check_text
from stoprule.policies.core.results import Outcome
from stoprule.policies.design.design import MAX_NAME, with_average
from stoprule.policies.policy import Policy
from stoprule.server.machine.cautions import fold_warnings
from stoprule.server.machine.conclusion import end_without_answer, stop_measuring
from stoprule.server.machine.events import Steered
from stoprule.server.machine.expiry import release_arm
from stoprule.server.machine.lifecycle import advance, check_blocked
from stoprule.server.machine.periods import keep_time
from stoprule.server.machine.state import Experiment
from stoprule.server.machine.targeting import check_overrides, set_overrides
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.settings import check_traffic

Shares = Mapping[str, float]
_LEAST_HOLDOUT = 1e-6


def check_steerable(experiment: Experiment, field: str) -> None:
    if experiment.policy.reads_tapes:
        raise FailedPreconditionError(f"{field}: {unsteerable(experiment.policy)}")


def update(
    experiment: Experiment,
    weights: Shares,
    floors: Shares | None,
    caps: Shares | None,
    hold: bool | None,
    now: int,
    traffic: float | None = None,
    overrides: Mapping[str, str] | None = None,
) -> None:
    """Change what is given, and leave the rest."""
    settings, steering = experiment.settings, experiment.progress.steering
    experiment.check_running(or_measuring=True)
    if weights or floors is not None or caps is not None:
        _check_no_rollout(experiment)
    if not weights and all(given is None for given in (floors, caps, hold, traffic, overrides)):
        raise InvalidArgumentError("weights", "are required, or else floors, caps, hold_expiry, traffic or overrides")
    if traffic is not None:
        check_traffic(traffic)
    check_overrides(settings, overrides or {})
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
        experiment.progress.steering.set_hold(hold)
    if traffic is not None:
        experiment.progress.steering.set_traffic(experiment.traffic, traffic, now)
    if overrides is not None:
        set_overrides(experiment, overrides)
    _done(experiment, "updated", now)


def set_paused(experiment: Experiment, paused: bool, now: int) -> None:
    experiment.check_running(or_measuring=True)
    experiment.progress.set_paused(paused, now)
    _done(experiment, "paused" if paused else "resumed", now)


def cancel(experiment: Experiment) -> None:
    if experiment.progress.measuring:
        stop_measuring(experiment)
    elif not experiment.result or experiment.result.outcome is not Outcome.CANCELLED:
        experiment.check_running()
        end_without_answer(experiment, Outcome.CANCELLED, CANCELLED)


def prune(experiment: Experiment) -> None:
    """Give up a finished experiment's pulls. All that its certificate needs stays."""
    if not experiment.result:
        raise FailedPreconditionError(f"name: experiment {experiment.identity.name!r} has not finished")
    if experiment.progress.measuring:
        raise FailedPreconditionError(f"name: experiment {experiment.identity.name!r} still measures; cancel it first")
    experiment.progress.prune()
    experiment.ledger.prune()


def retire(experiment: Experiment, arm: str, now: int, *, at_once: bool = False) -> None:
    settings, progress, position = experiment.settings, experiment.progress, _position(experiment, arm)
    experiment.check_running(or_measuring=True)
    _check_no_rollout(experiment)
    check_steerable(experiment, "arm")
    if position in (progress.steering.withdrawn if at_once else progress.steering.retired):
        return
    if position not in progress.steering.retired:
        retired = [*progress.steering.retired, position]
        settings.check_limits(experiment.floors, experiment.caps, retired)
        if experiment.weights and len(retired) < len(settings.named_arms):
            _check_some_left(experiment, experiment.weights, retired)
        keep_time(experiment, now)
        progress.retire(position)
    if at_once:
        progress.steering.withdraw(position)
        if not settings.window:  # Its units have left, so their rewards may never come.
            release_arm(experiment, position)
    check_blocked(experiment)
    _done(experiment, "arm retired", now)


def add_arm(experiment: Experiment, arm: str, now: int) -> None:
    settings, progress = experiment.settings, experiment.progress
    check_text("arm", arm, longest=MAX_NAME)
    if arm in progress.steering.added:
        return
    experiment.check_running()
    if arm in settings.arms:
        raise InvalidArgumentError("arm", f"{arm!r} is one of the arms already")
    if not settings.vacant.any():
        room = (
            f"all {settings.max_arms:,} places are taken" if settings.max_arms else "it was created without `max_arms`"
        )
        raise FailedPreconditionError(f"arm: the experiment has no room for another, as {room}")
    if progress.blocked and progress.calendar:
        raise FailedPreconditionError("arm: the running period has gone without traffic, so no later one can close")
    grown = experiment.identity.settings.with_places([*progress.steering.added, arm])
    grown.check_limits(experiment.floors, experiment.caps, progress.steering.retired)
    if weights := progress.steering.weights and with_average(progress.steering.weights, [arm]):
        grown.shares(weights, progress.steering.retired)
    keep_time(experiment, now)
    progress.steering.add_arm(arm)
    progress.set_shares({"weights": weights})
    experiment.refresh()
    experiment.forget()
    experiment.remember()
    progress.note_verdict(answered=experiment.policy.verdict() is not None)
    if not experiment.policy.needs_whole_epochs:
        progress.replan()
    check_blocked(experiment)
    _done(experiment, "arm added", now)


def roll_out(experiment: Experiment, arm: str, holdout: float, now: int) -> None:
    """The epochs that are not folded are left out whole: their units change arm, which changes their rewards."""
    progress, position = experiment.progress, _position(experiment, arm)
    check_number("holdout", holdout, at_least=0)
    if not experiment.result:
        raise FailedPreconditionError(f"name: experiment {experiment.identity.name!r} has no result yet")
    if position in progress.steering.retired:
        raise FailedPreconditionError(f"arm: {arm!r} is retired")
    if holdout:
        _check_holdout(experiment, position, holdout)
    if (last := progress.rollout) and (last.arm, last.holdout, progress.measuring) == (position, holdout, holdout > 0):
        return
    stop_measuring(experiment)
    progress.roll_out(position, holdout, now)
    experiment.refresh()
    experiment.monitor.afresh = None
    if holdout:
        experiment.monitor.start_afresh()
    experiment.remember()
    _done(experiment, "rolled out", now)


def _check_holdout(experiment: Experiment, arm: int, holdout: float) -> None:
    control = experiment.settings.shared_control
    if not _LEAST_HOLDOUT <= holdout <= 1 - _LEAST_HOLDOUT:
        raise InvalidArgumentError("holdout", f"must be a share below 1, such as 0.1 for 10%, not {holdout!r}")
    if control in (None, arm, *experiment.progress.steering.retired):
        raise FailedPreconditionError("holdout: needs a control that is not retired, and is not the arm rolled out")
    if experiment.progress.pruned:
        raise FailedPreconditionError("holdout: the experiment is pruned, so it cannot tell new units from old")


def _check_no_rollout(experiment: Experiment) -> None:
    if experiment.progress.rollout:
        raise FailedPreconditionError(f"name: {experiment.identity.name!r} is rolled out, with a split of its own")


def _position(experiment: Experiment, arm: str) -> int:
    if arm not in experiment.settings.named_arms:
        raise InvalidArgumentError("arm", f"{arm!r} is not one of the arms")
    return experiment.settings.arms.index(arm)


def _check_some_left(experiment: Experiment, weights: Shares, retired: list[int]) -> None:
    shares = experiment.settings.shares(weights, retired)
    shares[retired] = 0
    if not shares.any():
        raise InvalidArgumentError("weights", "would leave only retired arms with a share")


def _done(experiment: Experiment, change: str, now: int) -> None:
    experiment.progress.note_findings(fold_warnings(experiment))
    experiment.announce(Steered(experiment.identity.name, change))
    advance(experiment, now)


def unsteerable(policy: Policy) -> str:
    return f'the policy {policy.name!r} must pick every pull itself; use "auto" or "fixed"'
