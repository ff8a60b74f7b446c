"""What version 2 says beyond version 1's words. A record is verified against it."""

from collections.abc import Mapping
from datetime import UTC, datetime

from stoprule.policies.core.epochs import Periods
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest

_MOST_NAMED = 10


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
            " day or what comes after. Delta holds while the true answers stay the same from one period's end to the"
            " next."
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


def absences(design: Design, covered: Mapping[int, int], periods: Periods) -> tuple[str, ...]:
    """A sentence for the arms whose tests cover fewer than all the periods, if there are any."""
    short = [f"{design.arms[arm]!r} {count:,}" for arm, count in covered.items() if count < periods.count]
    listed = ", ".join(short[:_MOST_NAMED]) + " and more" * (len(short) > _MOST_NAMED)
    sentence = "A test covers only the periods in which its arms had traffic throughout."
    return (f"{sentence} Of the {periods.count:,}, those of these arms cover fewer: {listed}.",) if short else ()


def _date(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}".removesuffix(":00")
