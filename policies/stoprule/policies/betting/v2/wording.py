"""What version 2 says beyond version 1's words. A record is verified against it."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from stoprule.policies.betting.v1 import claims
from stoprule.policies.core.epochs import Periods
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest

_MOST_NAMED = 10
COVARIATE = "Each pull's covariate, and whether it has one, was fixed before its arm was drawn."


def on_average(sentence: str, periods: Periods) -> str:
    """A claim or a null, made to speak of the average over these periods."""
    covered = "the whole period" if periods.count == 1 else f"the {periods.count:,} whole periods"
    dates = f" from {_date(periods.start)} to {_date(periods.end)} UTC" if periods.start and periods.end else ""
    return f"{sentence.removesuffix('.')}, on average over {covered}{dates}."


def drift_assumption(design: Design) -> str:
    """What delta covers when means move."""
    if design.period:
        return (
            "Means may drift. The claim is about the average over the traffic of its periods, and not about any one"
            " day or what comes after. Delta holds while the true answers stay the same, and for the same reasons,"
            " from one period's end to the next."
        )
    match design.goal.contest:
        case Contest.BAR:
            covered = (
                "Means may drift. The claim then says that it was so at some time, and delta covers an answer that is"
                ' wrong throughout; for "none", because of one and the same arm.'
            )
        case Contest.FIELD:
            covered = "One and the same arm is the best throughout. If arms change places, delta does not hold."
    return f"{covered} For a claim about the average, set a period."


def guardrail_drift(design: Design) -> str:
    """What delta covers when the means of several metrics move."""
    if design.period:
        return "What is claimed of each guardrail is likewise about the average."
    return (
        "With guardrails, delta covers an answer that is wrong for one and the same reason throughout. If means drift,"
        " an arm may pass each of its tests at a different time, and never all at once."
    )


def absences(design: Design, covered: Mapping[int, int], periods: Periods) -> tuple[str, ...]:
    """A sentence for the arms whose tests cover fewer than all the periods, if there are any."""
    short = [f"{design.arms[arm]!r} {count:,}" for arm, count in covered.items() if count < periods.count]
    sentence = "A test covers only the periods in which its arms had traffic throughout."
    return (
        (f"{sentence} Of the {periods.count:,}, those of these arms cover fewer: {_listed(short)}.",) if short else ()
    )


def on_metric(metric: str | None, sentence: str) -> str:
    """A sentence about the main reward, made to speak of a further metric."""
    return sentence if metric is None else f"On {metric!r}, {sentence[0].lower()}{sentence[1:]}"


def best_safe(design: Design, arm: int) -> str:
    tolerance = design.goal.tolerance
    by = f" by more than {claims.amount_of(design, tolerance)}" if tolerance else ""
    above = claims.words(design)[0]
    return f"No arm that clears every guardrail by its tolerance has a mean {above} that of {design.arms[arm]!r}{by}."


def beats(design: Design, arm: int, answer: int) -> str:
    """The null that an arm beats the answer by the tolerance."""
    tolerance = design.goal.tolerance
    by = f" by {claims.amount_of(design, tolerance)} or more" if tolerance else ""
    return f"The mean of {design.arms[arm]!r} is at or {claims.words(design)[0]} that of {design.arms[answer]!r}{by}."


def none_qualifies(design: Design) -> str:
    tests = "the goal and every guardrail" if design.goal.contest is Contest.BAR else "every guardrail"
    return f"No {'other ' * (design.control is not None)}arm clears {tests} by more than the tolerance."


def put_out(design: Design, metrics: Mapping[int, str | None]) -> str:
    """What put each arm out."""
    named = [f"{design.arms[arm]!r} by {_metric(metric)}" for arm, metric in metrics.items()]
    return f"Put out: {_listed(named)}."


def negative_control(metric: str | None) -> str:
    return f"a relative guardrail needs positive means, and the control's is negative on {_metric(metric)}"


def _metric(name: str | None) -> str:
    return "the main reward" if name is None else repr(name)


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:_MOST_NAMED]) + " and more" * (len(items) > _MOST_NAMED)


def _date(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}".removesuffix(":00")
