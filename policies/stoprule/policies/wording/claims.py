"""Questions, claims and nulls in plain words."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from stoprule.policies.core.claims import Claim, Failure, Reason
from stoprule.policies.core.names import quoted
from stoprule.policies.core.tracks import MAIN, Segment, Track
from stoprule.policies.core.verdicts import Rejection, Side
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.wording.dates import about_the_dates, average_over
from stoprule.policies.wording.reach import left_out

Writer: TypeAlias = Callable[[float], str]

_MOST_NAMED = 10
_LOG_ENDED = "the log ends before the evidence is enough"
_REASONS: dict[str, str] = {
    Reason.CANCELLED: "the experiment was cancelled",
    Reason.DEADLINE: "the deadline passed",
    Reason.BUDGET: "the budget of {budget:,} pulls ran out",
    Reason.RETIRED_IN_THE_WAY: "only retired arms stand in the way of an answer",
    Reason.ANSWER_WITHDRAWN: "the evidence points to {subject}, which was retired at once and so cannot be the answer",
    Reason.MISMATCH: (
        "the arms' counts do not fit their weights (a sample-ratio mismatch), so the evidence may be biased"
    ),
    Reason.FAULTS: "the pulls ended while known faults in the data could reverse the answer",
    Reason.LATER_FAULTS: "faults in the data that showed after {subject} was announced could reverse its claim",
    Reason.NEGATIVE_MEAN: "a relative goal needs positive means, and that of {subject} is negative",
    Reason.NEGATIVE_GUARDRAIL: "a relative guardrail needs positive means, and the control's is negative on {subject}",
    Reason.LOG_ENDED: _LOG_ENDED,
    Reason.ONE_COHORT: (
        f"{_LOG_ENDED}, and one period may only show the variances; --cumulative judges it as a snapshot"
    ),
    Reason.NO_WHOLE_PERIOD: "the log holds no whole period",
    Reason.SPLIT_CHANGED: "the split changes over time, and the log before the change is not enough",
    Reason.FADED: "the effect faded, so the answer does not stand at the log's end",
    Reason.CONSTANT_ARM: "an arm's rewards never vary, so their variance is unknown",
    Reason.MISSING_VARIANCE: "a variance is missing",
    Reason.NO_VARIANCES: "every snapshot lacks a variance",
}


def question(design: Design, level: Writer | None = None, size: Writer | None = None) -> str:
    """`level` writes a mean and `size` a difference of two. By default both are as the settings give them."""
    goal, (above, _, highest) = design.goal, directions(design)
    match goal.contest:
        case Contest.BAR if design.wants_several:
            which = "Which arms" if goal.count == "all" else f"Which {goal.count:,} arms, if there are so many,"
            return _on_reward(design, f"{which} have a mean {above} {_bar(design, goal.margin, level, size)}?")
        case Contest.BAR:
            return _on_reward(design, f"Is any arm's mean {above} {_bar(design, goal.margin, level, size)}?")
        case Contest.FIELD:
            within = f", within {_amount(design, goal.tolerance, size)}" if goal.tolerance else ""
            if design.wants_several:
                return _on_reward(design, f"Which {goal.count:,} arms have the {highest} means{within}?")
            return _on_reward(design, f"Which arm has the {highest} mean{within}?")


def claim(design: Design, arms: Sequence[int], parts: Claim, *, no_other: bool = False) -> str:
    """What naming these arms asserts, or with none the answer "none". `no_other` ends a list that is all there is."""
    sentences = _statement(design, arms, parts, beside_others=no_other)
    if arms and no_other:
        sentences += _statement(design, (), parts, beside_others=True)
    sentences += about_the_dates(design, parts)
    for coverage in parts.shorter:
        if not parts.periods:
            sentences.append(
                f"Only part of that traffic was open to {listed([quoted(name) for name in coverage.arms])}."
            )
            continue
        fewer = [f"{quoted(name)} {count:,}" for name, count in zip(coverage.arms, coverage.periods, strict=True)]
        sentences.append(
            "A test covers only the periods in which its arms had traffic throughout."
            f" Of the {parts.periods - parts.skipped:,}, those of these arms cover fewer: {listed(fewer)}."
        )
    return " ".join([*sentences, *(left_out(design, reach) for reach in parts.reaches)])


def no_claim(design: Design, parts: Claim, pulls: int, *, after_some: bool = False) -> str:
    """Why nothing is certified after so many pulls, or nothing more `after_some` arms were announced."""
    reason = _REASONS[parts.reason or ""].format(subject=_metric(parts.subject), budget=design.max_pulls or pulls)
    if after_some:
        unknown = f" Nothing is certified of {names(parts.undecided, 'or')}." if parts.undecided else ""
        return f"The answer is incomplete: {reason}.{unknown}"
    return f"Nothing is certified: {reason}."


def null(design: Design, test: Rejection, answer: int | None) -> str:
    """The hypothesis that the test has rejected."""
    track, own = design.questions[test.question]
    goal, (above, below, highest) = own.goal, directions(own)
    mean = _mean(own, test.arm)
    match test.side:
        case Side.ABOVE:
            words = f"{mean} is at or {below} {_bar(own, goal.margin)}"
        case Side.BELOW:
            words = f"{mean} is at or {above} {_bar(own, goal.margin + goal.tolerance)}"
        case Side.BEATEN:
            rival = quoted(own.arms[(answer or 0) if test.rival is None else test.rival])
            by = f" by {_amount(own, goal.tolerance)} or more" if goal.tolerance else ""
            if design.guardrails or design.wants_several:
                words = f"{mean} is at or {above} that of {rival}{by}"
            else:
                words = f"{quoted(own.arms[test.arm])} has the {highest} mean" + (
                    f", and beats {rival}{by}" if by else ""
                )
    return on_track(track, f"{words}, on average." if design.period and not design.guardrails else f"{words}.")


def on_track(track: Track, sentence: str) -> str:
    """A sentence about the main reward, made to speak of any track."""
    within = f" {where(track.segment)}" if track.segment else ""
    return sentence if track == MAIN else f"On {_metric(track.metric)}{within}, {sentence[0].lower()}{sentence[1:]}"


def where(segment: Segment) -> str:
    return f"where {quoted(segment.attribute)} is {quoted(segment.value)}"


def track_name(design: Design, track: Track | Failure) -> str:
    """Its metric and any segment, for use within a sentence."""
    return metric_name(design, track.metric) + (f" {where(track.segment)}" if track.segment else "")


def metric_name(design: Design, metric: str | None) -> str:
    """That of a further metric, or with None of the main reward, for use within a sentence."""
    return _metric(design.reward_name if metric is None else metric)


def listed(items: Sequence[str]) -> str:
    shown = ", ".join(items[:_MOST_NAMED])
    return f"{shown} and more" if len(items) > _MOST_NAMED else shown


def names(arms: Sequence[str], conjunction: str) -> str:
    shown = [quoted(arm) for arm in arms[:_MOST_NAMED]]
    if len(arms) > _MOST_NAMED:
        shown.append(f"{len(arms) - _MOST_NAMED:,} more")
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}" if len(shown) > 1 else shown[0]


def number(value: float) -> str:
    return f"{value + 0.0:.14g}"


def _on_reward(design: Design, sentence: str) -> str:
    """It says which reward a sentence is about, if the main reward has a name."""
    return on_track(Track(design.reward_name), sentence)


def _statement(design: Design, arms: Sequence[int], parts: Claim, *, beside_others: bool) -> list[str]:
    if design.guardrails:
        first, *rest = _joint_claim(design, arms, parts, beside_others=beside_others)
    else:
        first, rest = _plain_claim(design, arms, beside_others=beside_others), []
    if arms or not design.guardrails:  # With guardrails, "none" speaks of every metric.
        first = _on_reward(design, first)
    if design.period:
        first = f"{first.removesuffix('.')}, on average over {average_over(design, parts)}."
    return [first, *rest]


def _plain_claim(design: Design, arms: Sequence[int], *, beside_others: bool = False) -> str:
    goal, (above, below, highest) = design.goal, directions(design)
    if not arms:
        other = "" if goal.threshold is not None and not beside_others else "other "
        return f"No {other}arm's mean is {above} {_bar(design, goal.margin + goal.tolerance)}."
    name = names([design.arms[arm] for arm in arms], "and")
    match goal.contest:
        case Contest.BAR if len(arms) > 1:
            return f"The means of {name} are each {above} {_bar(design, goal.margin)}."
        case Contest.BAR:
            return f"The mean of {name} is {above} {_bar(design, goal.margin)}."
        case Contest.FIELD if len(arms) > 1 and goal.tolerance:
            top, by = f"the {len(arms):,} {highest}", _amount(design, goal.tolerance)
            return f"The means of {name} are each among {top}, or {below} the last of those by at most {by}."
        case Contest.FIELD if len(arms) > 1:
            return f"{name} have the {len(arms):,} {highest} means."
        case Contest.FIELD if goal.tolerance:
            return f"No arm's mean is {above} that of {name} by more than {_amount(design, goal.tolerance)}."
        case Contest.FIELD:
            return f"{name} has the {highest} mean."


def _joint_claim(design: Design, arms: Sequence[int], parts: Claim, *, beside_others: bool) -> Iterator[str]:
    """With guardrails. The first sentence is about the goal."""
    goal = design.goal
    if not arms:
        other = "" if design.control is None and not beside_others else "other "
        tests = "the goal and every guardrail" if goal.contest is Contest.BAR else "every guardrail"
        yield f"No {other}arm clears {tests} by more than the tolerance."
        failures = [f"{quoted(each.arm)} by {track_name(design, each)}" for each in parts.failures]
        yield f"Put out: {listed(failures)}."
        return
    if goal.contest is Contest.FIELD:
        by = f" by more than {_amount(design, goal.tolerance)}" if goal.tolerance else ""
        beyond = f"{directions(design)[0]} that of {quoted(design.arms[arms[0]])}{by}"
        yield f"No arm that clears every guardrail by its tolerance has a mean {beyond}."
    else:
        yield _plain_claim(design, arms)
    for track, own in design.guardrails.items():
        tested = [arm for arm in arms if arm != own.control]
        if not tested or track.segment:
            continue
        yield on_track(Track(design.reward_name) if track == MAIN else track, _plain_claim(own, tested))
        if within := [each.segment for each in design.guardrails if each.segment and each.metric == track.metric]:
            values = ", ".join(quoted(segment.value) for segment in within)
            yield f"That also holds within each of these values of {quoted(within[0].attribute)}: {values}."


def directions(design: Design) -> tuple[str, str, str]:
    """The words for better, for worse and for the best."""
    return ("below", "above", "lowest") if design.goal.minimize else ("above", "below", "highest")


def _bar(design: Design, margin: float, level: Writer | None = None, size: Writer | None = None) -> str:
    goal = design.goal
    shift = -margin if goal.minimize else margin
    if goal.threshold is not None:
        return (level or number)(goal.threshold + shift)
    control = f"that of {quoted(design.arms[design.control or 0])}"
    return f"{control} {'plus' if shift > 0 else 'minus'} {_amount(design, abs(shift), size)}" if shift else control


def _mean(design: Design, arm: int) -> str:
    return f"The mean of {quoted(design.arms[arm])}"


def _amount(design: Design, amount: float, size: Writer | None = None) -> str:
    if size:
        return size(amount)
    return f"{number(100 * amount)}%" if design.goal.relative else number(amount)


def _metric(name: str | None) -> str:
    return "the main reward" if name is None else quoted(name)
