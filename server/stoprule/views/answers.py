"""The question, the answer and its grounds."""

from collections.abc import Sequence
from dataclasses import dataclass

from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.design.design import Design
from stoprule.policies.wording import claims
from stoprule.policies.wording.grounds import grounds as grounds
from stoprule.views import timing
from stoprule.views.figures import some
from stoprule.wire.types.status import Status

MOST_ANNOUNCED = 10
_WITH_NO_ARM = {Outcome.NONE: "None qualifies", Outcome.INCONCLUSIVE: "No answer", Outcome.CANCELLED: "No answer"}


@dataclass(frozen=True)
class Headline:
    """The reply to the question. The arm stands apart, so that a page can set it as a name."""

    words: str
    arm: str | None = None

    def __str__(self) -> str:
        return self.words + ("" if self.arm is None else quoted(self.arm))


def question(design: Design) -> str:
    guardrails = sum(bool(own.guardrail) for own in design.metrics.values()) + bool(design.guardrail)
    asked = claims.question(design)
    lead = f"Of the arms that pass {'the guardrail' if guardrails == 1 else 'every guardrail'}, "
    return lead + asked[0].lower() + asked[1:] if guardrails else asked


def control_of(design: Design) -> str | None:
    """That of the goal, or of any guardrail."""
    goals = design.goal, design.guardrail, *(metric.guardrail for metric in design.metrics.values())
    return next((goal.control for goal in goals if goal and goal.control is not None), None)


def headline(status: Status) -> Headline:
    result, goal = status.result, status.settings.goal
    if result is None:
        return Headline(f"So far: {_names(status.certified)}" if status.certified else "No answer yet")
    if result.outcome is Outcome.ARM and status.settings.wants_several:
        return Headline(_names(result.arms) if result.complete else f"At least {_names(result.arms)}")
    if result.outcome is Outcome.ARM:
        return Headline("" if goal.threshold is None and goal.control is None else "Yes: ", result.arm)
    return Headline(_WITH_NO_ARM[result.outcome])


def outcome(result: Result) -> str:
    """The result in a word or two, for where the question is not at hand."""
    if result.outcome is not Outcome.ARM:
        return result.outcome.value
    named = f"{'arm' if len(result.arms) == 1 else 'arms'} {_names(result.arms)}"
    return named if result.complete else f"{named} (incomplete)"


def ending(result: Result) -> str:
    return f"{outcome(result)}, after {some(result.pulls, 'pull')}."


def evidence_gathered(status: Status) -> str | None:
    """It is rounded down, so that it reads 100% only with an answer."""
    return None if status.progress is None else f"{int(100 * status.progress)}%"


def progress(status: Status) -> str:
    parts = [f"{some(status.pulls, 'pull')} so far"]
    if status.certified:
        parts.append(f"{some(len(status.certified), 'arm')} certified")
    if gathered := evidence_gathered(status):
        parts.append(f"{gathered} of the evidence needed")
    if to_come := timing.pulls_to_come(status):
        parts.append(to_come)
    return f"{', '.join(parts)}."


def announced(status: Status) -> list[str]:
    """The claims of the latest arms to be announced, while there is no result."""
    return [each.claim for each in status.announcements[-MOST_ANNOUNCED:]]


def _names(arms: Sequence[str]) -> str:
    return claims.names(arms, "and")
