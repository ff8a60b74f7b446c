"""What a running experiment waits for, until when, and which way it leans."""

from datetime import datetime, timedelta

from stoprule.policies.core.names import quoted
from stoprule.policies.wording.counting import duration
from stoprule.views import health
from stoprule.views.figures import day, moment, rounded, some
from stoprule.wire.types.status import AnswerKind, Prognosis, Status

_LEANS = 0.6


def is_withheld(status: Status) -> bool:
    return bool(health.find(status, "answer_withheld"))


def period_noun(status: Status) -> str:
    """A status has the settings as they were given, so the default week is no period there."""
    return "week" if status.settings.period in (None, timedelta(days=7)) else "period"


def _has_periods(status: Status) -> bool:
    return bool(status.schedule and status.schedule.kind is AnswerKind.PERIODS)


def next_look(status: Status) -> str | None:
    """When an experiment that answers only at the end of a period next can."""
    earliest = status.schedule.earliest_time if status.schedule else None
    return _date(earliest, status) if earliest and _has_periods(status) else None


def headline(status: Status) -> str:
    if look := next_look(status):
        return f"Wait for the next look, on {look}."
    return f"Wait until {dates}." if (dates := _dates(status)) else "Wait."


def outlook(status: Status) -> str:
    """Which answer is likely, and when, if the headline has only the date of the next look."""
    if not status.forecast:
        return "It is too early to say when an answer will come, or which."
    said = _leaning(status, status.forecast)
    if (look := next_look(status)) and (dates := _dates(status)):
        said += (
            "; that look will probably bring the answer"
            if dates == f"about {look}"
            else f"; expect to wait until {dates}"
        )
    return f"{said}."


def _dates(status: Status) -> str | None:
    if not (forecast := status.forecast) or not forecast.early_time:
        return None
    first = _date(forecast.early_time, status)
    if forecast.late_time is None:
        return f"{first} at least"
    last = _date(forecast.late_time, status)
    return f"about {first}" if first == last else f"some time from {first} to {last}"


def _leaning(status: Status, forecast: Prognosis) -> str:
    """A word stands between each name and the next figure, so that a name in Hebrew or Arabic cannot draw it in."""
    chances = {quoted(arm): chance for arm, chance in forecast.arm_chances.items()}
    chances |= {"“none qualifies”": forecast.none_chance, "no answer": forecast.inconclusive_chance}
    (first, most), (second, next_most) = sorted(chances.items(), key=lambda pair: -pair[1])[:2]
    if most >= _LEANS:
        best = " as the best arm" if status.settings.wants_several and most in forecast.arm_chances.values() else ""
        return f"The forecast leans towards {first}{best}, with a chance of {_chance(most)} if nothing changes"
    if next_most < 0.05:
        return "The forecast leans towards no one answer yet"
    odds = f"{_chance(most)} for {first} and {_chance(next_most)} for {second}"
    return f"The answer could go either way, with chances of {odds} if nothing changes"


def pulls_to_come(status: Status) -> str | None:
    """With a period, the answer waits for a date and not for a number of pulls."""
    low, high = status.pulls_left_low, status.pulls_left_high
    if low is None or is_withheld(status) or _has_periods(status):
        return None
    if high is None:
        return f"at least {rounded(low)} more to come" if low else None
    if high and not low:
        return f"probably at most {rounded(high)} more to come"
    return f"probably {' to '.join(dict.fromkeys(map(rounded, (low, high))))} more to come" if high else None


def waits(status: Status) -> list[str]:
    """Whatever holds the answer back or may end the experiment, and its last activity."""
    settings, said = status.settings, list[str]()
    if status.rollout or (status.result and not status.measuring):
        return said
    if settings.window and status.pending:
        said.append(
            f"Pulls are counted as their windows close, after {duration(settings.window + settings.grace)}, and"
            f" {status.pending:,} are pending. Rewards so far: {status.observations:,}."
        )
    if not status.result:
        if status.period_end:
            then = ", and is judged once its windows have closed" if settings.window and status.pending else ""
            said.append(f"The running {period_noun(status)} ends at {moment(status.period_end)}{then}.")
        if status.schedule:
            said.append(status.schedule.description)
        if settings.min_duration:
            until = f", which ends at {moment(status.min_duration_end)}" if status.min_duration_end else ""
            said.append(f"No answer comes before the minimum duration of {duration(settings.min_duration)}{until}.")
    if deadline := settings.deadline:
        end_time = status.create_time + deadline if isinstance(deadline, timedelta) else deadline
        said.append(f"It issues no pull after {moment(end_time)}.")
    if settings.max_pulls:
        said.append(f"Its budget has {some(max(0, settings.max_pulls - status.pulls), 'pull')} left.")
    return [*said, last_activity(status)]


def last_activity(status: Status) -> str:
    time = status.last_activity_time
    return f"Its last activity was at {moment(time)}." if time else "It has had no traffic yet."


def _date(time: datetime, status: Status) -> str:
    """With the time of day only if it is soon."""
    soon = time - (status.last_activity_time or status.create_time) < timedelta(days=2)
    return moment(time) if soon else day(time)


def _chance(chance: float) -> str:
    """A forecast is never sure."""
    return "over 95%" if chance > 0.95 else f"{5 * round(20 * chance)}%"
