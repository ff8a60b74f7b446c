"""The closings of periods in a record that nobody vouches for."""

from stoprule.policies.core.epochs import Epoch, Periods
from stoprule.wire.types.settings import Settings


def closed_after(epoch: Epoch, closed: Periods, settings: Settings) -> Periods:
    """The periods that are closed once this epoch folds. Raises ValueError unless they are whole, and in a row."""
    if not (closes := epoch.closes) and not epoch.restarts:
        return closed
    if not settings.period:
        raise ValueError("it closes a period, and the settings have none")
    if epoch.restarts or not closes:
        if closes or epoch.tally.count.any():
            raise ValueError("it starts the periods again, and has pulls or a closing too")
        return Periods(0)
    if closes.count < 0 or closes.skipped not in (0, closes.count) or not closes.start or not closes.end:
        raise ValueError("its closing lacks a count of periods or a date")
    if not closes.count:
        if closed.count or not settings.period_is_default:
            raise ValueError("it reads the average so far, which only the first week of the default period may do")
        return closed
    count, rest = divmod(closes.end - closes.start, settings.period)
    if rest or count != closes.count:
        raise ValueError(f"its dates do not span {closes.count:,} times the period of {settings.period}")
    if closed.end not in (None, closes.start):
        raise ValueError(f"its period starts at {closes.start}, but the one before ended at {closed.end}")
    return closed + closes


def covers_min_duration(closed: Periods, settings: Settings) -> bool:
    """Whether enough periods have closed for an answer. Where none has to close, the record cannot tell."""
    if not settings.period or (settings.period_is_default and not closed.count):
        return True
    return (closed.count - closed.skipped) * settings.period >= settings.min_duration
