"""Arms by metrics: each arm's own figure, its lift, and how its test stands."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from stoprule.policies.core.names import quoted
from stoprule.policies.core.readings import Standing
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.display.units import Figure, Units
from stoprule.policies.wording.claims import metric_name
from stoprule.views import health
from stoprule.views.figures import rough_span
from stoprule.wire.types.scores import Measured, Scored, measured
from stoprule.wire.types.status import ArmStatus, Status


@dataclass(frozen=True)
class Score:
    mean: Figure | None
    lift: Figure | None
    standing: str
    """Whether its test has passed, has failed, is open or is in doubt. It is empty where there is no test."""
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
    found = [card(*own) for own in measured(status)]
    if status.guardrail:  # Its tests bound the same means a little differently, and one figure is enough.
        scores = {name: replace(own, mean=found[0].scores[name].mean) for name, own in found[1].scores.items()}
        found[1] = replace(found[1], scores=scores)
    return doubted(found) if health.is_in_doubt(status) else found


def doubted(found: Iterable[Card]) -> list[Card]:
    """For data that may have biased the tests."""

    def doubt(score: Score) -> Score:
        return replace(score, standing="in doubt") if score.standing in (Standing.PASSED, Standing.FAILED) else score

    return [replace(own, scores={name: doubt(score) for name, score in own.scores.items()}) for own in found]


def notes(status: Status) -> list[str]:
    """What the provisional figures are, and what the covariate has saved."""
    said = []
    if status.provisional_age is not None:
        said.append(
            "A provisional mean includes the rewards of windows that have not closed, with all arms compared at the"
            f" same age of {rough_span(status.provisional_age)}. It is an early sign, and no answer rests on it."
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
