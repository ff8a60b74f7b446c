"""The figures by segment, as one scorecard for each value of an attribute."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.names import quoted
from stoprule.policies.design.goals import Goal
from stoprule.views import scorecard
from stoprule.wire.types.scores import Measured, Scored, is_in_doubt, main_title
from stoprule.wire.types.status import ArmStatus, SegmentStatus

NOTE = "The intervals allow for the number of segments, and hold however often anyone looks."


class Segmented(Scored, Protocol):
    """A status, or an analysis of a log."""

    @property
    def segments(self) -> Mapping[str, Mapping[str, SegmentStatus]]: ...


@dataclass(frozen=True)
class Slice:
    """One segment."""

    value: str
    share: float
    """Its part of the pulls that are counted."""
    counts: Mapping[str, int]
    cards: list[scorecard.Card]
    harmed: tuple[str, ...]


def slices(status: Segmented, attribute: str) -> list[Slice]:
    """In the order of their declaration. "Other" comes last, and only if it has pulls."""
    settings = status.settings
    if attribute not in status.segments:
        known = ", ".join(map(quoted, status.segments)) or "none"
        raise InvalidArgumentError("--by", f"{quoted(attribute)} is not an attribute; the experiment declares {known}")
    figures = status.segments[attribute]
    counts = {value: {arm.arm: arm.count for arm in own.arms} for value, own in figures.items()}
    everyone = max(sum(sum(own.values()) for own in counts.values()), 1)
    return [
        Slice(value, pulls / everyone, counts[value], _cards(status, figures[value]), figures[value].harmed)
        for value in settings.segmentation.values[attribute]
        if (pulls := sum(counts[value].values())) or value in settings.segments[attribute]
    ]


def _cards(status: Scored, segment: SegmentStatus) -> list[scorecard.Card]:
    settings, in_doubt = status.settings, is_in_doubt(status)

    def card(title: str, metric: str | None, bar: Goal | None, arms: tuple[ArmStatus, ...]) -> scorecard.Card:
        """A bar that is asked only of the whole gives its units, and nothing else."""
        tested = bar if any(arm.standing for arm in arms) else None
        return scorecard.card(
            Measured(title, settings.reward_of(metric), tested, arms, bool(bar and bar.relative), in_doubt)
        )

    title, goal = main_title(settings), settings.guardrail if settings.control is None else settings.goal
    main = [replace(card(title, None, goal, segment.arms), bar="the goal is asked of all users together")]
    if segment.guardrail:
        main.append(card(f"{title}, guardrail", None, settings.guardrail, segment.guardrail.arms))
    return main + [
        card(name, name, settings.metrics[name].guardrail, own.arms) for name, own in segment.metrics.items()
    ]
