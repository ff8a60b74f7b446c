"""Changing how an experiment spends its traffic. A method that gives a bool says whether it changed anything."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stoprule.policies.core.errors import InvalidArgumentError, check_number, check_text
from stoprule.policies.design.design import MAX_NAME, with_average
from stoprule.policies.wording.claims import listed, track_name
from stoprule.server.machine.context import Context
from stoprule.server.machine.enrolment.register import Register
from stoprule.server.machine.enrolment.units import Audience
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.epochs.periods import Timekeeper
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.inputs import check_overrides
from stoprule.server.machine.lifecycle import Lifecycle
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.settings import check_traffic

_LEAST_HOLDOUT = 1e-6


class Update(NamedTuple):
    """What is None stays as it is, and so do the weights if they are empty."""

    weights: Mapping[str, float] | None = None
    floors: Mapping[str, float] | None = None
    caps: Mapping[str, float] | None = None
    hold_expiry: bool | None = None
    traffic: float | None = None
    overrides: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Controls:
    context: Context
    evidence: Evidence
    planner: Planner
    timekeeper: Timekeeper
    register: Register
    audience: Audience
    lifecycle: Lifecycle

    def update(self, update: Update, now: int) -> None:
        context, settings, steering = self.context, self.context.settings, self.context.progress.steering
        weights, floors, caps, hold, traffic, overrides = update
        context.check_running(or_measuring=True)
        if weights or floors is not None or caps is not None:
            self._check_no_rollout()
        if not weights and all(given is None for given in update[1:]):
            problem = "are required, or else floors, caps, hold_expiry, traffic or overrides"
            raise InvalidArgumentError("weights", problem)
        if traffic is not None:
            check_traffic(traffic)
        check_overrides(settings, overrides or {})
        if weights:
            if not context.identity.policy_class.follows_weights:
                raise FailedPreconditionError(f"weights: the policy {settings.policy!r} chooses its own split")
            self._check_some_left(weights, steering.retired)
        if floors or caps:
            context.identity.check_steerable("floors" if floors else "caps")
        if hold and not settings.window:
            raise FailedPreconditionError("hold_expiry: the experiment has no window, so nothing expires")
        floors, caps = context.floors if floors is None else floors, context.caps if caps is None else caps
        settings.check_limits(floors, caps, steering.retired)
        self.timekeeper.keep_time(now)

        shares = {"weights": weights or context.weights, "floors": floors, "caps": caps}
        if changes := {name: value for name, value in shares.items() if value != getattr(context, name)}:
            steering.set_shares(**changes)
            self._replan()
        if changes.keys() - {"floors"} or traffic not in (None, context.traffic):
            self.timekeeper.note_ramp(now)
        if hold is not None:
            steering.set_hold(hold)
        if traffic is not None:
            steering.set_traffic(context.traffic, traffic, now)
        if overrides is not None:
            self.set_overrides(overrides)

    def set_overrides(self, overrides: Mapping[str, str]) -> None:
        """An enrolled unit's pending pull is released, since its reward would no longer be that of its arm."""
        if overrides != (before := self.audience.overrides):
            ids = self.context.ledger.units.ids([unit for unit in overrides if unit not in before])
            self.register.release(ids[ids > 0].tolist())
            self.context.ledger.units.set_overrides(overrides)
            self.context.progress.steering.note_overrides(len(overrides))

    def set_paused(self, paused: bool, now: int) -> None:
        self.context.check_running(or_measuring=True)
        self.context.progress.steering.set_paused(paused)
        self.timekeeper.note_pause(paused, now)

    def prune(self) -> None:
        """Give up a finished experiment's pulls. All that its certificate needs stays."""
        context, name = self.context, self.context.identity.name
        if not context.result:
            raise FailedPreconditionError(f"name: experiment {name!r} has not finished")
        if context.is_closed:
            context.progress.pulls.prune()
            context.ledger.prune()
        else:  # It still measures.
            epochs = context.progress.epochs
            context.progress.pulls.trim()
            context.ledger.trim(epochs.unmeasured[0].epoch.number if epochs.unmeasured else epochs.folded)

    def retire(self, arm: str, now: int, *, at_once: bool) -> bool:
        context, steering, position = self.context, self.context.progress.steering, self._position(arm)
        context.check_running(or_measuring=True)
        self._check_no_rollout()
        context.identity.check_steerable("arm")
        if position in (steering.withdrawn if at_once else steering.retired):
            return False
        if position not in steering.retired:
            retired = [*steering.retired, position]
            context.settings.check_limits(context.floors, context.caps, retired)
            if context.weights and len(retired) < len(context.settings.named_arms):
                self._check_some_left(context.weights, retired)
            self.timekeeper.keep_time(now)
            steering.retire(position)
            context.progress.replan()
        if at_once:
            steering.withdraw(position)
            if not context.settings.window:  # Its units have left, so their rewards may never come.
                self.register.release_arm(position)
        self.planner.check_blocked()
        return True

    def add_arm(self, arm: str, now: int) -> bool:
        context, settings, steering = self.context, self.context.settings, self.context.progress.steering
        check_text("arm", arm, longest=MAX_NAME)
        if arm in steering.added:
            return False
        context.check_running()
        if arm in settings.arms:
            raise InvalidArgumentError("arm", f"{arm!r} is one of the arms already")
        if not settings.vacant.any():
            most = settings.max_arms
            room = f"all {most:,} places are taken" if most else "it was created without `max_arms`"
            raise FailedPreconditionError(f"arm: the experiment has no room for another, as {room}")
        has_hole = context.progress.standing.blocked and context.progress.clock.calendar
        if has_hole and not settings.period_is_default:
            raise FailedPreconditionError("arm: the running period has gone without traffic, so no later one can close")
        grown = context.identity.settings.with_places([*steering.added, arm])
        grown.check_limits(context.floors, context.caps, steering.retired)
        if weights := steering.weights and with_average(steering.weights, [arm]):
            grown.shares(weights, steering.retired)
        self.timekeeper.keep_time(now)
        steering.add_arm(arm, weights)
        context.refresh()
        self.evidence.take_in_added_arm()
        if has_hole:
            context.progress.standing.note_plan(found=True)
            self.timekeeper.note_ramp(now)
        self._replan()
        self.planner.check_blocked()
        return True

    def roll_out(self, arm: str, holdout: float, now: int, *, force: bool) -> bool:
        """The epochs that are not folded are left out whole: their units change arm, which changes their rewards.

        A running holdout that only changes its size goes on, so its units keep their arms and its measurement grows.
        """
        context, steering, position = self.context, self.context.progress.steering, self._position(arm)
        check_number("holdout", holdout, at_least=0)
        if not context.result:
            raise FailedPreconditionError(f"name: experiment {context.identity.name!r} has no result yet")
        if position in steering.retired:
            raise FailedPreconditionError(f"arm: {arm!r} is retired")
        if holdout:
            self._check_holdout(position, holdout)
        last = steering.rollout
        if last and (last.arm, last.holdout, steering.measuring) == (position, holdout, holdout > 0):
            return False
        if last and last.arm == position and holdout and steering.measuring:
            steering.resize_holdout(holdout)
            context.progress.replan()
            return True
        if not force:
            self._check_guardrails(position)
        if holdout and context.is_closed and context.settings.layer:
            context.ledger.hold_range(context.settings.layer, now)
        self.lifecycle.stop_measuring()
        if self.evidence.follow_rollout(holdout=bool(holdout)):
            steering.keep_rollout(context.progress.rewards.metric_observations)
        context.progress.roll_out(position, holdout, now)
        context.refresh()
        return True

    def _check_guardrails(self, arm: int) -> None:
        """Going back to the control is never refused."""
        settings = self.context.settings
        if arm == settings.shared_control:
            return
        failed = [track for track, arms in self.evidence.failed_guardrails().items() if arm in arms]
        if tracks := dict.fromkeys([*failed, *self.evidence.harm_of(arm).guardrails]):
            names = listed([track_name(settings, track) for track in tracks])
            raise FailedPreconditionError(
                f"arm: {settings.arms[arm]!r} has failed the guardrail on {names}; to roll it out anyway, give `force`"
            )

    def _replan(self) -> None:
        if not self.evidence.policy.needs_whole_epochs:
            self.context.progress.replan()

    def _check_holdout(self, arm: int, holdout: float) -> None:
        if not _LEAST_HOLDOUT <= holdout <= 1 - _LEAST_HOLDOUT:
            raise InvalidArgumentError("holdout", f"must be a share below 1, such as 0.1 for 10%, not {holdout!r}")
        if self.context.settings.shared_control in (None, arm, *self.context.progress.steering.retired):
            raise FailedPreconditionError("holdout: needs a control that is not retired, and is not the arm rolled out")
        if self.context.progress.pulls.pruned:
            raise FailedPreconditionError("holdout: the experiment is pruned, so it cannot tell new units from old")

    def _check_no_rollout(self) -> None:
        if self.context.progress.steering.rollout:
            name = self.context.identity.name
            raise FailedPreconditionError(f"name: {name!r} is rolled out, with a split of its own")

    def _position(self, arm: str) -> int:
        if arm not in self.context.settings.named_arms:
            raise InvalidArgumentError("arm", f"{arm!r} is not one of the arms")
        return self.context.settings.arms.index(arm)

    def _check_some_left(self, weights: Mapping[str, float], retired: list[int]) -> None:
        shares = self.context.settings.shares(weights, retired)
        shares[retired] = 0
        if not shares.any():
            raise InvalidArgumentError("weights", "would leave only retired arms with a share")
