"""Shares, counts, moments and lengths of time, as people write them."""

from datetime import UTC, datetime, timedelta

from stoprule.policies.display.units import number
from stoprule.policies.wording.counting import duration


def share(part: float) -> str:
    """An arm that gets any traffic never shows as getting none."""
    return f"{part:.1%}" if part >= 0.001 or not part else f"{number(100 * part, 2)}%"


def some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rounded(count: float) -> str:
    """To two digits, as suits a guess."""
    return number(float(f"{count:.2g}"))


def day(time: datetime) -> str:
    time = time.astimezone(UTC)
    return f"{time.day} {time:%b %Y}"


def moment(time: datetime) -> str:
    return f"{day(time)}, {time.astimezone(UTC):%H:%M} UTC"


def span(length: timedelta) -> str:
    """As a flag would give it, such as 1d12h."""
    minutes, seconds = divmod(length.seconds, 60)
    parts = zip((length.days, *divmod(minutes, 60), seconds + length.microseconds / 1e6), "dhms", strict=True)
    return "".join(f"{count:g}{unit}" for count, unit in parts if count)


def rough_span(length: timedelta) -> str:
    """In its largest unit, rounded down."""
    units = (timedelta(days=1), timedelta(hours=1), timedelta(minutes=1), timedelta(seconds=1))
    return next((duration(length // unit * unit) for unit in units if length >= unit), "under a second")
