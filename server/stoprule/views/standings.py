"""How each arm stands, in phrases that have the scorecard's figures."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from stoprule.policies.core.names import quoted
from stoprule.policies.core.readings import Standing
from stoprule.policies.core.tracks import Segment, Track
from stoprule.policies.design.goals import Goal
from stoprule.policies.wording.claims import metric_name, track_name
from stoprule.wire.types.scores import Measured, measured
from stoprule.wire.types.status import ArmStatus, Status


@dataclass(frozen=True)
class Standings:
    status: Status

    @cached_property
    def main(self) -> Measured:
        """The main reward, with its lifts if the goal or a guardrail on it has a control."""
        both = measured(self.status)[: 2 if self.status.guardrail else 1]
        return next((own for own in both if own.is_compared), both[0])

    @property
    def control(self) -> str | None:
        """That of the main reward's lifts."""
        return self.main.goal and self.main.goal.control

    @property
    def reward(self) -> str:
        return metric_name(self.status.settings, None)

    @cached_property
    def ranked(self) -> list[str]:
        """The best by estimate first. The control of the lifts is left out."""
        return sorted((name for name in self._arms if name != self.control), key=lambda name: -self._merit(name))

    def looks_better(self, arm: str, other: str) -> bool:
        return self._merit(arm) > self._merit(other)

    def figure(self, name: str, *, ranged: bool = False) -> str | None:
        """Such as "a lift of +2.3 points". None while nothing is known of the arm."""
        arm, main = self._arms[name], self.main
        if arm.lift:
            return f"a lift of {main.lifts.phrase(arm.lift, ranged=ranged)}"
        if arm.mean:
            return f"a mean of {main.means.phrase(arm.mean, ranged=ranged)}"
        if (early := self._of_goal[name].provisional_mean) is None:
            return None
        base = self._of_goal[self.control].provisional_mean if self.control else None
        against = "" if base is None else f" (against {main.means.text(base, 3)} for {quoted(self.control or '')})"
        return f"a provisional mean of {main.means.text(early, 3)}{against}"

    def expected(self, name: str) -> str:
        return self.main.expected(self._arms[name])

    def falls_short(self, name: str) -> bool:
        return self._of_goal[name].standing is Standing.FAILED

    def is_behind(self, name: str, other: str) -> bool:
        """Whether the whole interval of its mean is worse than the other's."""
        lower, upper = (self._of_goal[arm].mean for arm in (name, other))
        if self.status.settings.goal.minimize:
            lower, upper = upper, lower
        return bool(lower and upper and lower.high is not None and upper.low is not None and lower.high < upper.low)

    def is_unsafe(self, name: str) -> bool:
        return name in self._failures

    def failure(self, name: str) -> str:
        """Which guardrail an unsafe arm has failed, and with what figure."""
        metric, own, arm = self._failures[name]
        segment, arm = next(iter(self._failures_within(metric, name)), (None, arm))
        said = f"failed the guardrail on {track_name(self.status.settings, Track(metric, segment))}"
        units, estimate = (own.lifts, arm.lift) if own.is_compared else (own.means, arm.mean)
        if not (goal := own.goal) or not estimate:
            return said
        against = "against" if _is_past_the_limit(own, arm) else "too near"
        noun = "lift" if own.is_compared else "mean"
        return f"{said}, with a {noun} of {units.phrase(estimate)} {against} a limit of {units.amount(_limit(goal))}"

    def so_far(self, name: str | None = None) -> str | None:
        """Of this arm, or of the one that looks best and is not known to be unsafe."""
        name = name if name in self.ranked else next((arm for arm in self.ranked if not self.is_unsafe(arm)), None)
        figure = name and self.figure(name, ranged=True)
        if not name or not figure:
            return None
        said, best = f"{quoted(name)} has {figure} on {self.reward}", self.ranked[0]
        if best != name:
            for metric, own in self._guardrails:
                if any(arm.arm == best and _is_past_the_limit(own, arm) for arm in own.arms):
                    limit = f"the limit on {metric_name(self.status.settings, metric)}"
                    return f"{said}; {quoted(best)} looks better there, but seems to be past {limit}"
        return said

    @cached_property
    def _arms(self) -> dict[str, ArmStatus]:
        return {arm.arm: arm for arm in self.main.arms}

    @cached_property
    def _of_goal(self) -> dict[str, ArmStatus]:
        return {arm.arm: arm for arm in self.status.arms}

    def _merit(self, name: str) -> float:
        arm = self._of_goal[name]
        mean = arm.mean.value if arm.mean else arm.provisional_mean
        return -math.inf if mean is None else self.status.settings.goal.sign * mean

    @cached_property
    def _guardrails(self) -> list[tuple[str | None, Measured]]:
        metrics = [*([None] if self.status.guardrail else []), *self.status.metrics]
        return list(zip(metrics, measured(self.status)[1:], strict=True))

    @cached_property
    def _failures(self) -> dict[str, tuple[str | None, Measured, ArmStatus]]:
        """Each unsafe arm's first, with its metric."""
        return {arm.arm: (metric, own, arm) for metric, own in self._guardrails[::-1] for arm in _failed(own.arms)}

    def _failures_within(self, metric: str | None, name: str) -> list[tuple[Segment, ArmStatus]]:
        return [
            (Segment(attribute, value), arm)
            for attribute, values in self.status.segments.items()
            for value, segment in values.items()
            if (own := segment.guardrail if metric is None else segment.metrics.get(metric))
            for arm in _failed(own.arms)
            if arm.arm == name
        ]


def _limit(goal: Goal) -> float:
    """That of a lift, or with a threshold of a mean."""
    return goal.sign * goal.margin + (goal.threshold or 0)


def _is_past_the_limit(own: Measured, arm: ArmStatus) -> bool:
    """By its estimate, whatever its test says."""
    estimate = arm.lift if own.is_compared else arm.mean
    return bool(own.goal and estimate and own.goal.sign * (estimate.value - _limit(own.goal)) <= 0)


def _failed(arms: Iterable[ArmStatus]) -> list[ArmStatus]:
    return [arm for arm in arms if arm.standing is Standing.FAILED]
