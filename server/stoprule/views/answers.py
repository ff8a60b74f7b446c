"""The question, the answer and its grounds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from stoprule.policies.core.claims import Claim
from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import Guarantee, Outcome, Result
from stoprule.policies.design.design import Design
from stoprule.policies.display.units import Units
from stoprule.policies.wording import claims
from stoprule.policies.wording.counting import duration
from stoprule.policies.wording.grounds import grounds as grounds
from stoprule.views import health, timing
from stoprule.views.figures import day, moment, some
from stoprule.wire.types.status import Status

MOST_ANNOUNCED = 10
_LENGTH = re.compile(
    r"(?:(?P<days>\d+) days?, )?(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d(?:\.\d+)?)"
    r"(?= of the pull| from its time| after its end)"
)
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
    asked = claims.question(design, Units.of_means(design.reward).amount, partial(size, design))
    among = f", among those that pass {'the guardrail' if guardrails == 1 else 'every guardrail'}?"
    return asked.removesuffix("?") + among if guardrails else asked


def size(design: Design, difference: float) -> str:
    """A margin or a tolerance of the goal, in the units of its lifts."""
    return replace(Units.of_lifts(design.reward, relative=design.goal.relative), sign="").amount(difference)


def control_of(design: Design) -> str | None:
    """That of the goal, or of any guardrail."""
    goals = design.goal, design.guardrail, *(metric.guardrail for metric in design.metrics.values())
    return next((goal.control for goal in goals if goal and goal.control is not None), None)


def headline(status: Status) -> Headline:
    result, goal = status.result, status.settings.goal
    if result is None:
        nothing = "Answer withheld" if timing.is_withheld(status) else "No answer yet"
        return Headline(f"So far: {_names(status.certified)}" if status.certified else nothing)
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


def cost(status: Status, result: Result) -> str:
    """The arms' counts add up to fewer if pulls were under way at the end."""
    counted = sum(arm.count for arm in status.arms)
    return f"It took {some(result.pulls, 'pull')}{f', and {counted:,} are counted' if counted < result.pulls else ''}."


def scope(status: Status) -> list[str]:
    """Which traffic an answer is about, and how far it can be trusted."""
    if not (result := status.result) or result.outcome not in (Outcome.ARM, Outcome.NONE):
        return []
    certificate, said = result.certificate, []
    parts, noun = certificate.claim_parts or Claim(), timing.period_noun(status)
    if parts.periods and parts.start_time and parts.end_time:
        periods, dates = some(parts.periods - parts.skipped, f"whole {noun}"), (parts.start_time, parts.end_time)
        start, end = map(day if parts.end_time - parts.start_time > timedelta(days=2) else moment, dates)
        said.append(f"The answer is about the average over {periods}, from {start} to {end}.")
    elif is_hasty(result):
        said.append("The answer assumes that the means are steady, and weekends or other days may differ.")
    elif parts.steady:
        said.append("The answer assumes that the means are steady.")
    if parts.reaches:
        said.append("It leaves out values too rare to have been seen.")
    proviso = ", as far as a normal approximation holds" if certificate.guarantee is Guarantee.ASYMPTOTIC else ""
    if not health.is_in_doubt(status):
        said.append(f"The risk of a wrong answer is at most {100 * certificate.delta:g}%{proviso}.")
    return said


def is_hasty(result: Result) -> bool:
    """Whether it assumes steady means, with no sign of a week of traffic. An undated cohort has the day it was sent."""
    parts = result.certificate.claim_parts
    if not (parts and parts.steady and parts.start_time and parts.end_time):
        return False
    return parts.end_time - parts.start_time < timedelta(days=7)


def evidence_gathered(status: Status) -> str | None:
    """It is rounded down, so that it reads 100% only with an answer. Under 1% it says nothing."""
    return f"{percent}%" if (percent := int(100 * (status.progress or 0))) else None


def progress(status: Status) -> str:
    parts = [f"{some(status.pulls, 'pull')} so far"]
    if status.certified:
        parts.append(f"{some(len(status.certified), 'arm')} certified")
    if gathered := evidence_gathered(status):
        parts.append(f"{gathered} of the evidence needed")
    if to_come := timing.pulls_to_come(status):
        parts.append(to_come)
    return f"{', '.join(parts)}."


def assumptions(result: Result) -> list[str]:
    """A certificate keeps the words that it was given, and those of versions 1 and 2 have lengths such as "0:00:03"."""

    def plain(found: re.Match[str]) -> str:
        return duration(timedelta(**{unit: float(count) for unit, count in found.groupdict("0").items()}))

    return [_LENGTH.sub(plain, sentence) for sentence in result.certificate.assumptions]


def announced(status: Status) -> list[str]:
    """The claims of the latest arms to be announced, while there is no result."""
    return [each.claim for each in status.announcements[-MOST_ANNOUNCED:]]


def _names(arms: Sequence[str]) -> str:
    return claims.names(arms, "and")
