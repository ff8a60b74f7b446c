"""An experiment as it is written down. The keys of a TOML file are the flags of `stoprule create`."""

import tomllib
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from stoprule.cli.options import design_options as flags
from stoprule.cli.options import parsers
from stoprule.policies.core.errors import InvalidArgumentError

_DURATIONS = ("window", "grace", "min_duration", "lease")


class Draft(flags.DesignFlags, frozen=True, kw_only=True):
    """What is None takes the SDK's default."""

    name: str | None = None
    arms: list[str] | None = None
    policy: str | None = None
    options: dict[str, float] | None = None
    seed: int | None = None
    labels: dict[str, str] | None = None
    weights: dict[str, float] | None = None
    floors: dict[str, float] | None = None
    caps: dict[str, float] | None = None
    lease: str | None = None
    max_pulls: int | None = None
    min_duration: str | None = None
    deadline: str | None = None
    on_mismatch: str | None = None
    window: str | None = None
    missing: float | str | None = None
    grace: str | None = None
    combine: str | None = None
    max_backlog: int | None = None
    after_result: str | None = None
    max_arms: int | None = None
    traffic: float | None = None
    overrides: dict[str, str] | None = None
    exist_ok: bool | None = None

    def arguments(self) -> dict[str, Any]:
        """Those of `Client.create`."""
        values = msgspec.structs.asdict(self)
        for key in ("name", "arms"):
            if values[key] is None:
                raise InvalidArgumentError(key, "is required, on the command line or in the --file")
        values = {
            key: values[key] for key in values if key not in flags.DesignFlags.__struct_fields__
        } | self.settings()
        values = {key: value for key, value in values.items() if value is not None}
        values |= {key: parsers.duration(key, values[key]) for key in _DURATIONS if key in values}
        if self.deadline is not None:
            values["deadline"] = _deadline(self.deadline)
        values["missing"] = flags.missing_of(self.missing)
        return values


def read_draft(path: Path) -> Draft:
    try:
        table = tomllib.loads(parsers.file_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InvalidArgumentError(str(path), f"is not TOML: {error}") from None
    for key in table:
        if key not in (keys := Draft.__struct_fields__):
            close = get_close_matches(key.lower(), keys, 1)
            hint = (
                f"did you mean {close[0]!r}?"
                if close
                else f"the keys are {', '.join(dict.fromkeys(('name', 'arms', *keys)))}"
            )
            raise InvalidArgumentError(str(path), f"unknown key {key!r}; {hint}")
    if isinstance(table.get("deadline"), date):
        table["deadline"] = table["deadline"].isoformat()
    try:
        for key in table.keys() & {*_DURATIONS, "deadline", "period"}:
            table[key] = str(table[key])  # A bare number then gets the message that asks for a unit.
        return msgspec.convert(table, Draft)
    except msgspec.ValidationError as error:
        raise InvalidArgumentError(str(path), str(error).replace("$.", "").replace(" | null", "")) from None


def _deadline(text: str) -> datetime | timedelta:
    return (parsers.moment if "-" in text[1:] else parsers.duration)("deadline", text)
