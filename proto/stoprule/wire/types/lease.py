"""Local assignment: leased weights, and the hash that gives a unit its arm."""

import hashlib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from stoprule.policies.core.presence import OMIT_DEFAULT
from stoprule.policies.core.results import Result
from stoprule.wire.types.replies import Wait

BUCKETS = 2**32


@dataclass(frozen=True)
class LayerBounds:
    """An experiment's range of its layer, in buckets."""

    salt: str
    low: int
    high: int

    def holds(self, unit: str) -> bool:
        return self.low <= bucket(self.salt, unit) < self.high


@dataclass(frozen=True, kw_only=True)
class Lease:
    """Weights to assign units by. If the version is 0, no unit may be enrolled, and `wait` or `result` says why."""

    version: int
    salt: str
    arms: tuple[str, ...]
    bounds: tuple[int, ...]
    """For each arm, its share and those before it, in buckets."""
    duration: timedelta
    fallback_arm: str
    retired_arms: tuple[str, ...]
    wait: Wait | None = None
    result: Result | None = None
    is_measuring: bool = False
    """Whether rewards still count after the result."""
    withdrawn_arms: tuple[str, ...] = ()
    """Those of the retired arms that their units must leave at once."""
    first_version: int = 0
    """A unit that was assigned under an earlier version gets the fallback arm."""
    traffic_bound: int = field(default=BUCKETS, metadata=OMIT_DEFAULT)
    overrides: Mapping[str, str] = field(default_factory=dict)
    layer: LayerBounds | None = None


def bucket(salt: str, unit: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{salt}:{unit}".encode()).digest()[:4], "big")


def assign(salt: str, unit: str, bounds: Sequence[int]) -> int:
    """The position of the unit's arm."""
    return bisect_right(bounds, bucket(salt, unit))


def enters(salt: str, unit: str, traffic_bound: int) -> bool:
    """Whether the unit is within the traffic. The hash is not that of its arm, so this says nothing of its arm."""
    return traffic_bound >= BUCKETS or bucket(f"traffic:{salt}", unit) < traffic_bound


def bound_of(traffic: float) -> int:
    return round(traffic * BUCKETS)
