"""Users' names within sentences: as they were typed, but for what could break a line or pass for other text."""

import re
from collections.abc import Sequence

from stoprule.policies.core.errors import InvalidArgumentError

_CONTROLS = r"\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
"""Line breaks, terminal codes, the marks that turn the direction of what follows, and halves of characters."""
_CONTROL = re.compile(f"[{_CONTROLS}]")
_BACKWARDS = r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
"""The scripts that read from right to left."""
_TO_ISOLATE = re.compile(
    rf"\bstoprule [a-z][^`]*|((?<!\w)'(?=[^']*{_BACKWARDS})[^']*'|“(?=[^”]*{_BACKWARDS})[^”]*”"
    rf"|{_BACKWARDS}(?:[\d _-]*{_BACKWARDS})*)"
)
"""A command, which must stay fit to paste; or a quoted name, or bare words, in such a script."""
PLACEHOLDERS = frozenset({"none", "null", "undefined", "nan", "[object object]"})


def visible(text: str) -> str:
    """With control characters spelled out, so that a name cannot pass for output."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def isolated(text: str) -> str:
    """For plain text. A name in Hebrew or Arabic would draw the names and figures beside it into its own order."""
    return _TO_ISOLATE.sub(lambda found: f"\u2068{found[1]}\u2069" if found[1] else found[0], text)


def quoted(name: str) -> str:
    """In plain quotes, or in curved ones where plain ones would need escapes."""
    shown = visible(name)
    return repr(name) if repr(name)[1:-1] == shown else f"“{shown}”"


def is_placeholder(unit: str) -> bool:
    """Whether an id is what a program prints for a missing one. Everyone who has no id would share it."""
    return unit.strip().lower() in PLACEHOLDERS


def has_placeholder(units: Sequence[str]) -> bool:
    """Most lists do not hold such a word anywhere, which is far quicker to see."""
    return any(map(" ".join(units).lower().__contains__, PLACEHOLDERS)) and any(map(is_placeholder, units))


def check_not_placeholder(field: str, unit: str) -> None:
    if is_placeholder(unit):
        raise InvalidArgumentError(field, f"is {unit!r}, which stands for a missing id; give the user's own id")
