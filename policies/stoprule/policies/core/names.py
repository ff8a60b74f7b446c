"""Users' names within sentences: as they were typed, but for what could break a line or pass for other text."""

import ast
import re

_CONTROLS = r"\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
"""Line breaks, terminal codes, the marks that turn the direction of what follows, and halves of characters."""
_CONTROL = re.compile(f"[{_CONTROLS}]")
_ESCAPE = r"\\(?:[\\'nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"
_REPR = re.compile(rf"""(?<!\w)(['"])(?:(?!\1)[^\\{_CONTROLS}]|{_ESCAPE})*+\1""")


def visible(text: str) -> str:
    """With control characters spelled out, so that a name cannot pass for output."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def quoted(name: str) -> str:
    """In plain quotes, or in curved ones where plain ones would need escapes."""
    shown = visible(name)
    return repr(name) if repr(name)[1:-1] == shown else f"“{shown}”"


def as_typed(sentence: str) -> str:
    """A sentence whose names were written with `repr`, as the frozen wording does, with them `quoted` instead."""
    if "\\" not in sentence:
        return sentence
    return _REPR.sub(lambda found: quoted(ast.literal_eval(found[0])) if "\\" in found[0] else found[0], sentence)
