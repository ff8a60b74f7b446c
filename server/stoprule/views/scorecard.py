"""Arms by metrics: each arm's own figure, its lift, and how its test stands."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from stoprule.policies.core.names import quoted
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
    found = [card(own) for own in measured(status)]
    if status.guardrail:  # Its tests bound the same means a little differently, and one figure is enough.
        scores = {name: replace(own, mean=found[0].scores[name].mean) for name, own in found[1].scores.items()}
        found[1] = replace(found[1], scores=scores)
    return found


def side_by_side(status: Scored) -> list[Card]:
    """As columns. A goal with no test to show, such as the best arm, shares its column with its guardrail."""
    main, *further = cards(status)
    named = [
        replace(each, bar=f"guardrail: {each.bar}") if own.goal else each
        for each, own in zip(further, measured(status)[1:], strict=True)
    ]
    if not status.guardrail or any(score.standing for score in main.scores.values()):
        return [main, *named]
    scores = {name: replace(own, provisional=main.scores[name].provisional) for name, own in named[0].scores.items()}
    return [replace(named[0], title=main.title, bar=f"{main.bar}\n{named[0].bar}", scores=scores), *named[1:]]


def notes(status: Status) -> list[str]:
    """What the provisional figures are, and what the covariate has saved."""
    said = []
    if status.provisional_age is not None:
        said.append(
            "A provisional mean also counts the pulls that are pending, with all arms compared at the same age"
            f" ({rough_span(status.provisional_age)}). It is an early sign, and no answer rests on it."
        )
    removed = {metric_name(status.settings, None): status.variance_removed}
    removed |= {quoted(name): metric.variance_removed for name, metric in status.metrics.items()}
    if savings := [f"{part:.0%} on {name}" for name, part in removed.items() if part is not None]:
        said.append(
            f"The covariate has removed variance, and so saves about that share of pulls: {', '.join(savings)}."
        )
    return said


def card(own: Measured) -> Card:
    means, lifts = own.means, own.lifts
    scores = {
        arm.arm: Score(
            means.figure(arm.mean) if arm.mean else None,
            lifts.figure(arm.lift) if arm.lift else None,
            own.standing(arm),
            _provisional(arm, means, lifts),
            own.expected(arm),
        )
        for arm in own.arms
    }
    return Card(own.title, own.bar, means, lifts if own.is_compared else None, scores)


def _provisional(arm: ArmStatus, means: Units, lifts: Units) -> str:
    if arm.provisional_mean is None:
        return ""
    mean = means.text(arm.provisional_mean, 3)
    return mean if arm.provisional_lift is None else f"{mean} ({lifts.amount(arm.provisional_lift, 2)})"
