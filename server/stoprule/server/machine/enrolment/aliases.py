"""Joining ids that are one unit, as after a login. All go by one of them, the root, which has their earliest pull.

Logging in goes with converting, so no pull is ever dropped here. If two ids each have one, the earlier takes all later
rewards, and the other resolves as it stands, whether or not their arms agree.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from stoprule.policies.core.names import check_not_placeholder
from stoprule.server.machine.context import Context
from stoprule.server.machine.enrolment.records import MOST_ALIASES
from stoprule.server.machine.enrolment.units import Audience
from stoprule.server.machine.identity import NEVER
from stoprule.server.machine.inputs import are_units, check_columns, storable
from stoprule.wire.types.replies import Fate

_NO_PULL = (NEVER, 0)


@dataclass(frozen=True)
class Aliases:
    context: Context
    audience: Audience

    def join(self, units: Sequence[str], others: Sequence[str], now: int) -> tuple[list[Fate], list[str] | None]:
        """Each pair's fate, and the enrolled roots that gained ids. Those are None if nothing was joined."""
        check_columns("units", units, others=others)
        if len(units) == 1:
            check_not_placeholder("units", units[0])
            check_not_placeholder("others", others[0])
        valid = are_units(units) & are_units(others)
        if self.context.is_closed:
            return [Fate.LATE if fit else Fate.INVALID for fit in valid], None
        lefts, rights = (self.audience.roots(storable(column, valid)) for column in (units, others))
        starts, moves, fates = self._starts([*lefts, *rights]), dict[str, str](), []
        crossed: list[int] = []
        for fit, *pair in zip(valid, lefts, rights, strict=True):
            first, second = sorted((_follow(moves, root) for root in pair), key=lambda root: starts.get(root, _NO_PULL))
            if first == second:
                fates.append(Fate.DUPLICATE if fit else Fate.INVALID)
            else:
                moves[second] = first
                fates.append(Fate.CONFLICT if second in starts else Fate.ACCEPTED)
                crossed += [starts[root][1] for root in (first, second) if second in starts]
        if not moves:
            return fates, None
        moves = {root: _follow(moves, root) for root in list(moves)}
        self.context.ledger.units.move_roots(moves)
        self.context.progress.units.count_aliases(joined=len(moves), conflicts=fates.count(Fate.CONFLICT))
        self.context.note_crossed(np.array(crossed, dtype=np.int64), now)
        self._note_crowds(list(set(moves.values())))
        return fates, [root for root in moves.values() if root in starts]

    def note_exposed(self, units: Sequence[str], now: int) -> None:
        """These ids have just got pulls of their own, which may be the first or the earliest of their units."""
        pairs = [(root, unit) for root, unit in zip(self.audience.roots(units), units, strict=True) if root != unit]
        if not pairs:
            return
        starts, moves = self._starts(name for pair in pairs for name in pair), dict[str, str]()
        crossed: list[int] = []
        for root, unit in pairs:
            holder = moves.get(root, root)
            self.context.progress.units.count_aliases(conflicts=holder in starts)
            crossed += [starts[name][1] for name in (holder, unit) if holder in starts]
            if starts[unit] < starts.get(holder, _NO_PULL):
                moves[root] = unit
        if moves:
            self.context.ledger.units.move_roots(moves)
        self.context.note_crossed(np.array(crossed, dtype=np.int64), now)

    def _note_crowds(self, roots: list[str]) -> None:
        """Once one unit has too many ids it looks no more, so no call reads very many."""
        counts, stored = self.context.progress.units, self.context.ledger.units
        if not counts.crowded and counts.aliases > MOST_ALIASES and len(ids := stored.aliases(roots)) > MOST_ALIASES:
            counts.note_crowd(max(Counter(stored.roots(ids)).values()))

    def _starts(self, units: Iterable[str]) -> dict[str, tuple[int, int]]:
        """For each of the ids that has a pull of its own: when that was served, and its id to break a tie."""
        names = list(dict.fromkeys(units))
        ids = self.context.ledger.units.ids(names)
        pulls = self.context.ledger.pulls.find(ids[ids > 0])
        times = np.where(pulls["shown"], pulls["shown"], pulls["issued"])
        served = dict(zip(pulls["id"].tolist(), times.tolist(), strict=True))
        return {name: (served[pull], pull) for name, pull in zip(names, ids.tolist(), strict=True) if pull in served}


def _follow(moves: dict[str, str], root: str) -> str:
    """Where the root has ended up. The way there is halved, so that a long chain is not walked again and again."""
    while root in moves:
        moves[root] = moves.get(moves[root], moves[root])
        root = moves[root]
    return root
