"""Checks of what callers send, which several calls share."""

from collections.abc import Mapping, Sequence, Sized

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.core.names import check_not_placeholder, has_placeholder, is_placeholder
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.machine.identity import DAY, NEVER
from stoprule.server.machine.pull_records import Given
from stoprule.wire.types.replies import MAX_BATCH
from stoprule.wire.types.settings import Settings

MAX_OVERRIDES = 1_000
"""Every lease carries them all."""
_YEAR_2001 = 10**15
"""In microseconds. An earlier time was sent in seconds or milliseconds."""


def are_times(micros: Ints) -> Bools:
    """Whether each of a caller's times, in microseconds, is plausible. 0 means that none was given."""
    return np.asarray((micros == 0) | ((micros >= _YEAR_2001) & (micros < NEVER // 1_000)))


def are_in_lifetime(micros: Ints, created: int, now: int) -> Bools:
    """Whether an experiment could have served a unit at each time, even by a poor clock."""
    return np.asarray((micros == 0) | ((micros >= (created - DAY) // 1_000) & (micros <= (now + DAY) // 1_000)))


def are_units(units: Sequence[str]) -> Bools:
    if _are_all_units(units):
        return np.ones(len(units), dtype=bool)
    return np.array([0 < len(unit) <= MAX_NAME and "\0" not in unit and not is_placeholder(unit) for unit in units])


def _are_all_units(units: Sequence[str]) -> bool:
    are_texts = all(units) and max(map(len, units), default=0) <= MAX_NAME and "\0" not in "".join(units)
    return are_texts and not has_placeholder(units)


def check_units(field: str, units: Sequence[str]) -> None:
    if not _are_all_units(units):
        for unit in units:
            check_unit(field, unit)


def check_unit(field: str, unit: str) -> None:
    check_text(field, unit, longest=MAX_NAME)
    check_not_placeholder(field, unit)


def storable(units: Sequence[str], valid: Bools) -> Sequence[str]:
    """The units, fit to be looked up. One that is not valid becomes the empty name, which is never enrolled."""
    return units if valid.all() else [unit if fit else "" for unit, fit in zip(units, valid, strict=True)]


def check_columns(name: str, first: Sized, **others: Sized | None) -> None:
    """Refuse a batch that is too long, or whose columns differ in length. One that is None was left out."""
    if len(first) > MAX_BATCH:
        raise InvalidArgumentError(name, f"holds {len(first):,} items, and the limit is {MAX_BATCH:,}")
    for other, column in others.items():
        if column is not None and len(column) != len(first):
            raise InvalidArgumentError(other, f"holds {len(column):,} items for {len(first):,} {name}")


def given_columns(
    settings: Settings, count: int, covariates: Floats | None, segments: Mapping[str, Sequence[str]] | None
) -> Given:
    """What a caller knows of so many pulls before their arms are drawn."""
    given: Given = {} if covariates is None else {"covariate": covariates}
    if segments:
        given["segments"] = settings.segmentation.codes(segments, count)
    return given


def checked_ids(ids: Sequence[int]) -> Ints:
    check_columns("pull_ids", ids)
    return np.array(ids, dtype=np.int64)


def check_overrides(settings: Settings, overrides: Mapping[str, str]) -> None:
    if len(overrides) > MAX_OVERRIDES:
        raise InvalidArgumentError("overrides", f"names {len(overrides):,} units, and the limit is {MAX_OVERRIDES:,}")
    for unit, arm in overrides.items():
        check_text("overrides", unit, longest=MAX_NAME)
        if arm not in settings.named_arms:
            raise InvalidArgumentError("overrides", f"{arm!r:.100} is not one of the arms")
