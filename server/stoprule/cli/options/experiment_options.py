"""An experiment as it is written down. The keys of a TOML file are the flags of `stoprule create`."""

import tomllib
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias, get_type_hints

import msgspec

from stoprule.cli.options import parsers
from stoprule.cli.options.design_options import DesignFlags, missing_of, numbers_by_arm
from stoprule.cli.options.flag_groups import Flag
from stoprule.client import Layer, Settings
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.wire.files import read_toml

_traffic, _ending, _late = (partial(Flag, panel) for panel in ("Traffic", "Ending", "Late rewards"))
_HINTS = get_type_hints(Settings)
_DURATIONS = {key for key, hint in _HINTS.items() if hint in (timedelta, timedelta | None)}
_ByName: TypeAlias = dict[str, float] | None


class LayerTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    low: float
    high: float


def _layer(field: str, text: str) -> LayerTable:
    name, _, ends = text.rpartition("=")
    low, colon, high = ends.partition(":")
    if not name or not colon:
        raise InvalidArgumentError(field, f"must be NAME=LOW:HIGH, such as checkout-page=0:0.5, not {text!r}")
    return LayerTable(name, parsers.number(field, low), parsers.number(field, high))


class ExperimentFlags(DesignFlags, frozen=True, kw_only=True):
    """What is None takes the SDK's default. A duration is text here."""

    name: str | None = None
    arms: Annotated[list[str] | None, Flag(None, "The arms' names.", "ARM,...", parsers.names)] = None
    reward_name: Annotated[str | None, Flag(None, "What to call the main reward, such as purchase.", "NAME")] = None
    policy: Annotated[str, _traffic("One of `stoprule policies`.", "NAME")] = Settings.policy
    options: Annotated[_ByName, _traffic("The policy's own constants.", "NAME=NUMBER,...", numbers_by_arm)] = None
    weights: Annotated[_ByName, _traffic("The split of the policy 'fixed'.", "ARM=WEIGHT,...", numbers_by_arm)] = None
    floors: Annotated[_ByName, _traffic("The least share that an arm gets.", "ARM=SHARE,...", numbers_by_arm)] = None
    caps: Annotated[_ByName, _traffic("The greatest share that an arm gets.", "ARM=SHARE,...", numbers_by_arm)] = None
    lease: Annotated[str | None, _traffic("Assign locally, with weights that last so long.", "DURATION")] = None
    seed: Annotated[int | None, _traffic("Makes the draws repeatable.", "NUMBER")] = None
    max_arms: Annotated[int | None, _traffic("Leave room to add arms, up to so many in all.", "NUMBER")] = None
    traffic: Annotated[float | None, _traffic("The share of the units that enter.", "SHARE")] = None
    layer: Annotated[
        LayerTable | None, _traffic("Take only the units in this range of a layer.", "NAME=LOW:HIGH", _layer)
    ] = None
    overrides: Annotated[
        dict[str, str] | None,
        _traffic("Give a unit an arm, uncounted; repeat for more.", "UNIT=ARM", parsers.overrides, each="--override"),
    ] = None
    after_result: Annotated[
        str | None, _ending("Then switch everyone to the answer (the default), or keep the split.", "RULE")
    ] = None
    max_pulls: Annotated[int | None, _ending("The budget.", "NUMBER")] = None
    min_duration: Annotated[str | None, _ending("Give no answer sooner.", "DURATION")] = None
    deadline: Annotated[str | None, _ending("Issue no pull after this.", "DURATION|TIME")] = None
    on_mismatch: Annotated[
        str | None, _ending("If faults could reverse the answer: inconclusive (the default), or warn.", "RULE")
    ] = None
    window: Annotated[str | None, _late("How long after its pull a reward may happen.", "DURATION")] = None
    missing: Annotated[
        float | str | None, _late("What no reward counts as: a number, worst or discard.", "RULE", lambda _, text: text)
    ] = None
    grace: Annotated[str | None, _late("How much longer word of a reward may take.", "DURATION")] = None
    combine: Annotated[
        str | None,
        _late("How a pull's rewards make one: first, sum or max. Amounts with --missing 0 are summed.", "RULE"),
    ] = None
    max_backlog: Annotated[
        int | None, _late("With no window: the pulls that may queue behind an unresolved one.", "NUMBER")
    ] = None
    labels: Annotated[
        dict[str, str] | None,
        Flag(None, "A label to list it by; repeat for more.", "KEY=VALUE", parsers.pairs, each="--label"),
    ] = None
    exist_ok: Annotated[bool, Flag(None, "Also accept a finished one with the same settings.")] = False

    def arguments(self) -> dict[str, Any]:
        """Those of `Client.create`."""
        for key in ("name", "arms"):
            if getattr(self, key) is None:
                raise InvalidArgumentError(key, "is required, on the command line or in the --file")
        values = self.settings()
        for key, value in msgspec.structs.asdict(self).items():
            if value is not None and key not in DesignFlags.__struct_fields__:
                values[key] = parsers.duration(key, value) if key in _DURATIONS else value
        if self.layer:
            values["layer"] = Layer(self.layer.name, self.layer.low, self.layer.high)
        if self.deadline is not None:
            values["deadline"] = _deadline(self.deadline)
        return values | {"missing": missing_of(self.missing)}


def read_experiment(path: Path) -> ExperimentFlags:
    try:
        table = read_toml(str(path), path)
    except tomllib.TOMLDecodeError as error:
        raise InvalidArgumentError(str(path), f"is not TOML: {error}") from None
    for key in table:
        if key not in (keys := ExperimentFlags.__struct_fields__):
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
        for key in table.keys() & {*_DURATIONS, "deadline"}:
            table[key] = str(table[key])  # A bare number then gets the message that asks for a unit.
        return msgspec.convert(table, ExperimentFlags)
    except msgspec.ValidationError as error:
        raise InvalidArgumentError(str(path), str(error).replace("$.", "").replace(" | null", "")) from None


def _deadline(text: str) -> datetime | timedelta:
    return (parsers.moment if "-" in text[1:] else parsers.duration)("deadline", text)
