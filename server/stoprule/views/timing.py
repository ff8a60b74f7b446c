"""What a running experiment waits for, until when, and which way it leans."""

from datetime import datetime, timedelta

from stoprule.policies.core.names import quoted
from stoprule.views.figures import moment, rounded, some, span
from stoprule.wire.types.status import Status

_LEANS = 0.6


def is_withheld(status: Status) -> bool:
    return any(warning.code == "answer_withheld" for warning in status.warning_details)


def headline(status: Status) -> str:
    forecast = status.forecast
    if not forecast or not forecast.early_time:
        return "Wait."
    early, late = forecast.early_time, forecast.late_time
    if late is None:
        return f"Wait until {_date(early, status)} at least."
    first, last = _date(early, status), _date(late, status)
    return f"Wait until about {first}." if first == last else f"Wait until some time from {first} to {last}."


def leaning(status: Status) -> str:
    if not (forecast := status.forecast):
        return "It is too early to say when an answer will come, or which."
    chances = {quoted(arm): chance for arm, chance in forecast.arm_chances.items()}
    chances |= {"“none”": forecast.none_chance, "no answer": forecast.inconclusive_chance}
    likely = sorted((pair for pair in chances.items() if pair[1] >= 0.05), key=lambda pair: -pair[1])[:3]
    odds = ", ".join(f"{name} {_chance(chance)}" for name, chance in likely)
    if not likely:
        return "It leans towards no one answer yet."
    lean = f"It leans towards {likely[0][0]}" if likely[0][1] >= _LEANS else "It could go either way"
    if status.settings.wants_several:
        lean = f"As to the best of the arms that it will name, {lean[0].lower()}{lean[1:]}"
    return f"{lean}. If the arms and the traffic stay as they are, the chances are: {odds}."


def pulls_to_come(status: Status) -> str | None:
    low, high = status.pulls_left_low, status.pulls_left_high
    if low is None or is_withheld(status):
        return None
    if high is None:
        return f"at least {rounded(low)} more to come"
    return f"probably {' to '.join(dict.fromkeys(map(rounded, (low, high))))} more to come" if high else None


def waits(status: Status) -> list[str]:
    """Whatever holds the answer back or may end the experiment, and its last activity."""
    settings, said = status.settings, list[str]()
    if status.result and not status.measuring:
        return said
    if settings.window and status.pending:
        length = span(settings.window + settings.grace)
        said.append(
            f"Waiting for the windows of {some(status.pending, 'pull')}, which last {length}."
            f" In all, {some(status.observations, 'reward')} came so far. One counts once its whole epoch has closed."
        )
    if not status.result:
        if status.schedule:
            said.append(status.schedule.description)
        if settings.min_duration:
            until = f", which end at {moment(status.min_duration_end)}," if status.min_duration_end else ""
            said.append(
                f"No answer comes before the first {span(settings.min_duration)} of traffic{until} have counted."
            )
    if not status.rollout:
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
    return moment(time) if soon else f"{time.day} {time:%b %Y}"


def _chance(chance: float) -> str:
    """A forecast is never sure."""
    return "over 95%" if chance > 0.95 else f"{5 * round(20 * chance)}%"
