"""Command lines that are ready to paste."""

import shlex
from collections.abc import Sequence


def command(verb: str, *names: str, flags: Sequence[str] = ()) -> str:
    """A name that starts with a dash must not pass for a flag."""
    words = [*flags, "--", *names] if any(name.startswith("-") for name in names) else [*names, *flags]
    return shlex.join(["stoprule", verb, *words])
