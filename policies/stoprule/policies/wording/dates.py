"""The part of a claim that says which traffic it is about."""

from collections.abc import Iterator
from datetime import UTC, datetime

from stoprule.policies.core.claims import Claim
from stoprule.policies.design.design import Design


def average_over(design: Design, parts: Claim) -> str:
    """What a claim with a period is the average of."""
    noun = _noun(design)
    if not parts.periods:
        pulls = f"the pulls{_span(parts)}" if parts.start_time else "all the pulls so far"
        return f"{pulls}, which make no whole week" if design.period_is_default else pulls
    return (f"the whole {noun}" if parts.periods == 1 else f"the {parts.periods:,} whole {noun}s") + _span(parts)


def about_the_dates(design: Design, parts: Claim) -> Iterator[str]:
    if parts.steady:
        yield f"It rests on the traffic{_span(parts)}, and assumes that the means are steady."
    if parts.restarts:
        yield (
            "A difference that it rests on has drifted, so it stands on the pulls since restart"
            f" {parts.restarts:,} too, at a delta of {design.delta_after(parts.restarts):g}."
        )
    if skipped := parts.skipped:
        said = "was interrupted, and does" if skipped == 1 else "were interrupted, and do"
        yield f"Of those {_noun(design)}s, {skipped:,} {said} not count."
    if parts.gaps:
        gaps = " or ".join(f"from {_weekday(gap.start_time)} to {_weekday(gap.end_time)}" for gap in parts.gaps)
        yield f"It says nothing of the time {gaps} UTC, which had next to no traffic."


def _noun(design: Design) -> str:
    return "week" if design.period_is_default else "period"


def _span(parts: Claim) -> str:
    return (
        f" from {_date(parts.start_time)} to {_date(parts.end_time)} UTC" if parts.start_time and parts.end_time else ""
    )


def _date(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}".removesuffix(":00")


def _weekday(moment: datetime) -> str:
    days = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"  # %A follows the locale.
    moment = moment.astimezone(UTC)
    return f"{days[moment.weekday()]} {moment:%H:%M}"
