"""Floors and caps on the arms' shares. They hold whatever a policy plans, and leave its evidence valid."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import InvalidArgumentError, check_number

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Limits:
    floors: Floats
    caps: Floats

    @classmethod
    def of(
        cls, arms: Sequence[str], floors: Mapping[str, float], caps: Mapping[str, float], retired: Collection[int] = ()
    ) -> Self:
        """Raises InvalidArgumentError if no split can keep them. A retired arm gets nothing, whatever its floor."""
        low, high = _column("floors", arms, floors, 0), _column("caps", arms, caps, 1)
        if not high.all():
            raise InvalidArgumentError("caps", "must be above 0; retire an arm to stop its traffic")
        if (low > high).any():
            raise InvalidArgumentError("floors", f"that of {arms[int(np.argmax(low > high))]!r} is above its cap")
        low[list(retired)] = high[list(retired)] = 0
        if low.sum() > 1 + _ROUNDING:
            raise InvalidArgumentError("floors", f"add up to {low.sum():g}, which is more than 1")
        if high.any() and high.sum() < 1 - _ROUNDING:
            raise InvalidArgumentError("caps", f"leave room for only {high.sum():g} of the traffic")
        return cls(low, high)

    def apply(self, shares: Floats) -> Floats:
        """The shares within the limits. Arms that no limit binds keep their proportions."""
        if ((self.floors <= shares) & (shares <= self.caps)).all():
            return shares
        wanted = np.where(shares > 0, np.maximum(shares, 1e-12), 0)
        floors = self.floors
        if np.where(wanted > 0, self.caps, floors).sum() < 1 - _ROUNDING:  # The others must take what is left over.
            floors, wanted = np.where(wanted > 0, self.caps, floors), 1.0 * (wanted == 0)
        low, high = 0.0, 1e13
        for _ in range(100):
            scale = (low + high) / 2
            low, high = (scale, high) if np.clip(scale * wanted, floors, self.caps).sum() < 1 else (low, scale)
        return np.clip(low * wanted, floors, self.caps)


def _column(field: str, arms: Sequence[str], given: Mapping[str, float], default: float) -> Floats:
    if not isinstance(given, Mapping):
        raise InvalidArgumentError(field, "must map arms' names to shares")
    if not given:
        return np.full(len(arms), float(default))
    if unknown := given.keys() - set(arms):
        raise InvalidArgumentError(field, f"{min(unknown, key=str)!r} is not an arm")
    for share in given.values():
        check_number(field, share, at_least=0)
        if share > 1:
            raise InvalidArgumentError(field, f"are shares from 0 to 1, such as 0.2 for 20%, not {share!r}")
    return np.array([given.get(arm, default) for arm in arms], dtype=float)
