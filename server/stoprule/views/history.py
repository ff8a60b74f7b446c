"""An experiment's history in words."""

from collections.abc import Mapping

from stoprule.policies.display.units import number
from stoprule.wire.types.history import Action, Change

_MOST_ITEMS = 8
_SAID_BY_THE_ACTION = {
    Action.PAUSED: "paused",
    Action.RESUMED: "paused",
    Action.FINISHED: "state",
    Action.CANCELLED: "state",
    Action.STOPPED_MEASURING: "measuring",
    Action.ROLLED_OUT: "measuring",
}
_OBVIOUS = (("traffic", 1), ("outcome", "arm"))


def actor(change: Change) -> str:
    return change.actor or "(no name)"


def action(change: Change) -> str:
    return change.action.replace("_", " ")


def details(change: Change) -> list[str]:
    """A phrase for each value, such as "traffic: 0.1 to 0.5"."""
    phrases = ["earlier changes were not recorded"] if change.action is Action.UPGRADED else []
    for name, value in sorted(change.after.items()):  # A message gives them in no fixed order.
        if name in change.before and name != _SAID_BY_THE_ACTION.get(change.action):
            phrases.append(f"{name}: {_text(change.before[name])} to {_text(value)}")
        elif name not in change.before and (name, value) not in _OBVIOUS:
            phrases.append(f"{name}: {_text(value)}")
    return phrases


def summary(change: Change) -> str:
    """The whole entry but its time, in one line."""
    done = f"{action(change).capitalize()} by {change.actor}" if change.actor else action(change).capitalize()
    return "; ".join([done, *details(change)])


def _text(value: object) -> str:
    if value is None or value == {}:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return number(value, digits=6)
    if isinstance(value, Mapping):
        items = [f"{key}={_text(item)}" for key, item in sorted(value.items())[:_MOST_ITEMS]]
        rest = f" and {len(value) - len(items):,} more" if len(value) > len(items) else ""
        return f"({', '.join(items)}{rest})"
    return str(value)
