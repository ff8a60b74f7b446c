"""Which units an experiment is for: its share of the traffic, less those that are overridden."""

from collections.abc import Mapping, Sequence

import numpy as np

from stoprule.policies.core.arrays import Bools
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.machine.expiry import release
from stoprule.server.machine.schedule import ENTERING, RETRY_AFTER
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.lease import bound_of, enters
from stoprule.wire.types.replies import Wait, WaitReason
from stoprule.wire.types.settings import Settings

MAX_OVERRIDES = 1_000
"""Every lease carries them all."""
EXCLUDED = Wait(WaitReason.EXCLUDED, "Only a share of the traffic enters this experiment.", RETRY_AFTER)
OVERRIDDEN = Wait(WaitReason.OVERRIDDEN, "The unit has an override.", RETRY_AFTER)


def check_overrides(settings: Settings, overrides: Mapping[str, str]) -> None:
    if len(overrides) > MAX_OVERRIDES:
        raise InvalidArgumentError("overrides", f"names {len(overrides):,} units, and the limit is {MAX_OVERRIDES:,}")
    for unit, arm in overrides.items():
        check_text("overrides", unit, longest=MAX_NAME)
        if arm not in settings.named_arms:
            raise InvalidArgumentError("overrides", f"{arm!r:.100} is not one of the arms")


def set_overrides(experiment: Experiment, overrides: Mapping[str, str]) -> None:
    """An enrolled unit's pending pull is released, since its reward would no longer be that of its arm."""
    if overrides != experiment.overrides:
        ids = experiment.ledger.units.ids([unit for unit in overrides if unit not in experiment.overrides])
        release(experiment, ids[ids > 0].tolist())
        experiment.ledger.units.set_overrides(overrides)
        experiment.progress.steering.note_overrides(len(overrides))


def overridden_arms(experiment: Experiment, units: Sequence[str] | None = None) -> dict[str, str]:
    """The arm to serve to each of these units that is overridden, or to all that are. None gets a retired arm."""
    if not (overrides := experiment.overrides):
        return {}
    retired = {experiment.settings.arms[arm] for arm in experiment.progress.steering.retired}
    chosen = overrides if units is None else [unit for unit in units if unit in overrides]
    return {unit: experiment.fallback_arm if overrides[unit] in retired else overrides[unit] for unit in chosen}


def are_overridden(experiment: Experiment, units: Sequence[str]) -> Bools:
    if not (overrides := experiment.overrides):
        return np.zeros(len(units), dtype=bool)
    return np.fromiter(map(overrides.__contains__, units), bool, len(units))


def are_inside(experiment: Experiment, units: Sequence[str], traffic: float) -> Bools:
    if traffic == 1:
        return np.ones(len(units), dtype=bool)
    salt, bound = experiment.salt, bound_of(traffic)
    return np.array([enters(salt, unit, bound) for unit in units], dtype=bool)


def entering(experiment: Experiment, count: int, now: int) -> int:
    """How many of these pulls enter. They have no unit to hash, so each does by chance."""
    if experiment.traffic == 1:
        return count
    return int(experiment.rng(ENTERING, now, experiment.progress.pulls).binomial(count, experiment.traffic))


def widest_traffic(experiment: Experiment) -> float:
    """An exposure may have been assigned under any earlier lease."""
    return max(experiment.traffic, experiment.progress.steering.widest_traffic)


def may_be_exposed(experiment: Experiment, units: Sequence[str], now: int) -> Bools:
    """Whether an exposure of each unit, under any of its ids, could still be on its way."""
    timetable = experiment.timetable
    lingers = now < experiment.progress.steering.narrowed + timetable.lease + timetable.patience
    traffic = widest_traffic(experiment) if lingers or experiment.expiry_is_held(now) else experiment.traffic
    inside = are_inside(experiment, units, traffic)
    if experiment.progress.aliases and not inside.all():
        roots = experiment.roots(units)
        aliased = set(experiment.roots(experiment.ledger.units.aliases(roots)))
        inside |= np.array([root in aliased for root in roots])
    return inside
