"""Which units an experiment is for, and their pulls: its share of its layer's range, less those overridden."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from stoprule.policies.core.arrays import Bools, Ints
from stoprule.server.machine.context import Context
from stoprule.wire.types.lease import bound_of, enters


class Audience:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._overrides: tuple[int, Mapping[str, str]] = 0, {}

    def roots(self, units: Sequence[str]) -> Sequence[str]:
        """The id that each unit goes by. If any id of a unit has a pull, this one has the earliest."""
        return self._context.ledger.units.roots(units) if self._context.progress.units.aliases else units

    def pull_ids(self, units: Sequence[str]) -> Ints:
        """The pull that takes each unit's rewards, or 0."""
        return self._context.ledger.units.ids(self.roots(units))

    def counted_pull_ids(self, units: Sequence[str]) -> Ints:
        """The same, with 0 for a unit that is overridden."""
        return self.pull_ids(units) * ~self.are_overridden(units) if self.overrides else self.pull_ids(units)

    @property
    def overrides(self) -> Mapping[str, str]:
        """They lapse when the experiment closes, as everyone then gets the answer."""
        if self._context.is_closed:
            return {}
        if self._overrides[0] != (edition := self._context.progress.steering.overrides_set):
            self._overrides = edition, self._context.ledger.units.overrides()
        return self._overrides[1]

    def overridden_arms(self, units: Sequence[str] | None = None) -> dict[str, str]:
        """The arm to serve to each of these units that is overridden, or to all that are. None gets a retired arm."""
        if not (overrides := self.overrides):
            return {}
        context = self._context
        retired = {context.settings.arms[arm] for arm in context.progress.steering.retired}
        chosen = overrides if units is None else [unit for unit in units if unit in overrides]
        return {unit: context.fallback_arm if overrides[unit] in retired else overrides[unit] for unit in chosen}

    def are_overridden(self, units: Sequence[str]) -> Bools:
        if not (overrides := self.overrides):
            return np.zeros(len(units), dtype=bool)
        return np.fromiter(map(overrides.__contains__, units), bool, len(units))

    def are_inside(self, units: Sequence[str], *, ever: bool = False) -> Bools:
        """Whether each is within the layer and the share of the traffic, or was `ever`, as under an earlier lease."""
        context = self._context
        if (traffic := max(context.traffic, context.progress.steering.widest_traffic if ever else 0)) == 1:
            return self.are_in_layer(units)
        salt, bound = context.salt, bound_of(traffic)
        return np.logical_and([enters(salt, unit, bound) for unit in units], self.are_in_layer(units))

    def are_in_layer(self, units: Sequence[str]) -> Bools:
        if not (layer := self._context.settings.layer):
            return np.ones(len(units), dtype=bool)
        return np.fromiter(map(layer.bounds.holds, units), bool, len(units))

    def may_enter(self, roots: Sequence[str]) -> Bools:
        """Whether the server would enrol each new unit. Its ids may hash into several ranges, but it enters one."""
        context, inside = self._context, self.are_inside(roots)
        if not (layer := context.settings.layer) or not inside.any():
            return inside
        candidates = list(compress(roots, inside))
        aliases = context.ledger.units.aliases(candidates) if context.progress.units.aliases else []
        ids = [*candidates, *aliases]
        elsewhere = list(compress(ids, context.ledger.enrolled_elsewhere(layer, ids, aliased=bool(aliases))))
        taken = set(self.roots(elsewhere))
        return np.logical_and(inside, [root not in taken for root in roots])

    def may_be_exposed(self, units: Sequence[str], now: int) -> Bools:
        """Whether an exposure of each unit, under any of its ids, could still be on its way."""
        context, timetable = self._context, self._context.timetable
        lingers = now < context.progress.steering.narrowed + timetable.lease + timetable.patience
        inside = self.are_inside(units, ever=lingers or context.expiry_is_held(now))
        if context.progress.units.aliases and not inside.all():
            roots = self.roots(units)
            aliased = set(self.roots(context.ledger.units.aliases(roots)))
            inside |= np.array([root in aliased for root in roots])
        return inside
