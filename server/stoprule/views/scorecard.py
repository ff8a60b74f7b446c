"""Arms by metrics: each arm's own figure, its lift, and how its test stands."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from stoprule.policies.core.names import quoted
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.display.units import Figure, Units
from stoprule.policies.wording.claims import metric_name
from stoprule.views.figures import rough_span
from stoprule.wire.types.scores import Measured, Scored, measured
from stoprule.wire.types.status import ArmStatus, Status


@dataclass(frozen=True)
class Score:
    mean: Figure | None
    lift: Figure | None
    standing: str
    """Whether its test has passed, has failed or is open. It is empty where there is no test."""
    provisional: str
    """Its mean and lift with the rewards of open windows, if there are any."""
    expected: str
    """The lift to expect of a certified arm."""


@dataclass(frozen=True)
class Card:
    """One metric."""

    title: str
    bar: str
    """What an arm must do on it."""
    means: Units
    lifts: Units | None
    scores: Mapping[str, Score]
    """By the arm's name."""


def cards(status: Scored) -> list[Card]:
    """The goal's comes first. An experiment with one question needs no others."""
    return [card(*own) for own in measured(status)]


def notes(status: Status) -> list[str]:
    """What the provisional figures are, and what the covariate has saved."""
    said = []
    if status.provisional_age is not None:
        said.append(
            "A provisional mean includes the rewards of windows that are still open, with all arms compared at the same"
            f" age of {rough_span(status.provisional_age)}. It is an early look, and no answer rests on it."
        )
    removed = {metric_name(status.settings, None): status.variance_removed}
    removed |= {quoted(name): metric.variance_removed for name, metric in status.metrics.items()}
    if savings := [f"{part:.0%} on {name}" for name, part in removed.items() if part is not None]:
        said.append(
            f"The covariate has removed variance, and so saves about that share of pulls: {', '.join(savings)}."
        )
    return said


def card(title: str, reward: RewardModel, goal: Goal | None, arms: Iterable[ArmStatus], relative: bool = False) -> Card:
    own = Measured(title, reward, goal, list(arms), relative)
    means, lifts = own.means, own.lifts
    scores = {
        arm.arm: Score(
            means.figure(arm.mean) if arm.mean else None,
            lifts.figure(arm.lift) if arm.lift else None,
            arm.standing or "",
            _provisional(arm, means, lifts),
            "" if arm.expected_lift is None else lifts.amount(arm.expected_lift, 2),
        )
        for arm in own.arms
    }
    return Card(title, own.bar, means, lifts if own.is_compared else None, scores)


def _provisional(arm: ArmStatus, means: Units, lifts: Units) -> str:
    if arm.provisional_mean is None:
        return ""
    mean = means.text(arm.provisional_mean, 3)
    return mean if arm.provisional_lift is None else f"{mean} ({lifts.amount(arm.provisional_lift, 2)})"
