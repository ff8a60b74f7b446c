"""The table of arms: their order, their roles and their figures."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from stoprule.policies.core.names import quoted
from stoprule.policies.core.readings import Standing
from stoprule.policies.display.units import Figure, Units
from stoprule.views.answers import control_of
from stoprule.views.figures import share
from stoprule.views.search import is_exactly, matches
from stoprule.wire.types.scores import Scored, measured
from stoprule.wire.types.status import ArmStatus, Estimate

MOST_ROWS = 20
"""So many fit on a screen."""
WINNERS_BIAS = (
    "The certified arm's mean and lift tend to flatter it, because an experiment ends when its arm looks good."
)
EXPECTED_LIFT = "Its expected lift has that bias taken off. A rollout with a holdout measures the lift afresh."
RANKING = "The arms with the best worst case come first."
UNSAFE = "failed guardrail"


@dataclass(frozen=True)
class Column:
    field: str
    """The field of `ArmStatus` that holds its estimates."""
    units: Units

    def estimate(self, arm: ArmStatus) -> Estimate | None:
        estimate: Estimate | None = getattr(arm, self.field)
        return estimate

    def figure(self, arm: ArmStatus) -> Figure | None:
        estimate = self.estimate(arm)
        return self.units.figure(estimate) if estimate else None


@dataclass(frozen=True)
class Row:
    arm: ArmStatus
    roles: list[str]
    counted: str
    share: str
    figures: list[Figure | None]
    """One for each column."""


def columns(status: Scored) -> list[Column]:
    goal, reward = status.settings.goal, status.settings.reward
    means = Column("mean", Units.of_means(reward))
    return [means] if goal.control is None else [means, Column("lift", Units.of_lifts(reward, relative=goal.relative))]


def deciding_column(status: Scored) -> Column:
    """Some policies, and the largest experiments, put no bounds on a lift. Then the means say more."""
    bounded = any(arm.lift and (arm.lift.low, arm.lift.high) != (None, None) for arm in status.arms)
    return columns(status)[-1 if bounded else 0]


def is_ranked(status: Scored) -> bool:
    """A few arms keep their places, so that nothing jumps about."""
    return len(status.arms) > MOST_ROWS


def in_order(status: Scored) -> list[ArmStatus]:
    """Among thousands of arms the best estimates are only the luckiest, so the worst cases rank them."""
    if not is_ranked(status):
        return list(status.arms)
    goal, column = status.settings.goal, deciding_column(status)
    first = {*status.certified, goal.control}

    def rank(arm: ArmStatus) -> tuple[bool, float, int, float]:
        estimate = column.estimate(arm)
        worst = (estimate.high if goal.minimize else estimate.low) if estimate else None
        doubt = math.inf if worst is None else -goal.sign * worst
        return arm.arm not in first, doubt, -arm.count, -goal.sign * estimate.value if estimate else math.inf

    return sorted(status.arms, key=rank)


def matching(status: Scored, search: str) -> list[ArmStatus]:
    """In order, but for an arm of that very name, which comes first."""
    found = [arm for arm in in_order(status) if not search or matches(search, arm.arm)]
    return sorted(found, key=lambda arm: not is_exactly(search, arm.arm))


def rows(status: Scored, arms: Iterable[ArmStatus]) -> list[Row]:
    shown, guardrails = columns(status), measured(status)[1:]
    unsafe = {arm.arm for own in guardrails for arm in own.arms if own.standing(arm) == Standing.FAILED}
    return [
        Row(arm, _roles(status, arm, unsafe), f"{arm.count:,}", share(arm.share), [each.figure(arm) for each in shown])
        for arm in arms
    ]


def interval_note(status: Scored) -> str:
    return (
        f"The risk that an end of an interval is wrong is at most {100 * status.settings.delta:g}%, however often you"
        " check. Only the certificate allows for the number of arms."
    )


def notes(status: Scored) -> list[str]:
    """What a reader must know of the figures."""
    said = [interval_note(status)] if any(arm.mean for arm in status.arms) else []
    if moved := [arm for arm in status.arms if _is_far_from_raw(arm)]:
        units = columns(status)[0].units
        raw = ", ".join(f"{quoted(arm.arm)} {units.text(arm.raw_mean or 0, 3)}" for arm in moved[:MOST_ROWS])
        causes = "the covariate and the split" if status.variance_removed else "a split that changed over time"
        said.append(f"The means allow for {causes}. The raw means, which do not, are {raw}.")
    if status.result and status.result.arm is not None:
        is_corrected = any(own.expected(arm) for own in measured(status) for arm in own.arms)
        said.append(f"{WINNERS_BIAS} {EXPECTED_LIFT}" if is_corrected else WINNERS_BIAS)
    return said


def _is_far_from_raw(arm: ArmStatus) -> bool:
    """Chance alone sets the two a little apart, by much less than the width of the interval."""
    if not arm.mean or arm.raw_mean is None or arm.mean.low is None or arm.mean.high is None:
        return False
    return abs(arm.mean.value - arm.raw_mean) > (arm.mean.high - arm.mean.low) / 8


def _roles(status: Scored, arm: ArmStatus, unsafe: set[str]) -> list[str]:
    roles = {
        "certified": arm.arm in status.certified,
        "control": arm.arm == control_of(status.settings),
        UNSAFE: arm.arm in unsafe,
        "retired": arm.retired,
    }
    return [role for role, held in roles.items() if held]
