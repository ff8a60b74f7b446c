"""Joining ids that are one unit, as after a login. All go by one of them, the root, which has their earliest pull.

Logging in goes with converting, so no pull is ever dropped here. If two ids each have one, the earlier takes all later
rewards, and the other resolves as it stands, whether or not their arms agree.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from stoprule.server.machine.identity import NEVER
from stoprule.server.machine.inputs import are_units, check_columns, storable
from stoprule.server.machine.intake import take_held
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.replies import Fate

_NO_PULL = (NEVER, 0)


def alias(experiment: Experiment, units: Sequence[str], others: Sequence[str], now: int) -> list[Fate]:
    check_columns("units", units, others=others)
    valid = are_units(units) & are_units(others)
    if experiment.is_closed:
        return [Fate.LATE if fit else Fate.INVALID for fit in valid]
    lefts, rights = (experiment.roots(storable(column, valid)) for column in (units, others))
    starts, moves, fates = _starts(experiment, [*lefts, *rights]), dict[str, str](), []
    for fit, *pair in zip(valid, lefts, rights, strict=True):
        first, second = sorted((_follow(moves, root) for root in pair), key=lambda root: starts.get(root, _NO_PULL))
        if first == second:
            fates.append(Fate.DUPLICATE if fit else Fate.INVALID)
        else:
            moves[second] = first
            fates.append(Fate.CONFLICT if second in starts else Fate.ACCEPTED)
    if moves:
        moves = {root: _follow(moves, root) for root in list(moves)}
        experiment.ledger.units.move_roots(moves)
        experiment.progress.count_aliases(joined=len(moves), conflicts=fates.count(Fate.CONFLICT))
        if experiment.settings.lease:
            take_held(experiment, [root for root in moves.values() if root in starts], now)
        advance(experiment, now)
    return fates


def note_exposed(experiment: Experiment, units: Sequence[str]) -> None:
    """These ids have just got pulls of their own, which may be the first or the earliest of their units."""
    pairs = [(root, unit) for root, unit in zip(experiment.roots(units), units, strict=True) if root != unit]
    if not pairs:
        return
    starts, moves = _starts(experiment, (name for pair in pairs for name in pair)), dict[str, str]()
    for root, unit in pairs:
        holder = moves.get(root, root)
        experiment.progress.count_aliases(conflicts=holder in starts)
        if starts[unit] < starts.get(holder, _NO_PULL):
            moves[root] = unit
    if moves:
        experiment.ledger.units.move_roots(moves)


def _starts(experiment: Experiment, units: Iterable[str]) -> dict[str, tuple[int, int]]:
    """For each of the ids that has a pull of its own: when that was served, and its id to break a tie."""
    names = list(dict.fromkeys(units))
    ids = experiment.ledger.units.ids(names)
    pulls = experiment.ledger.pulls.find(ids[ids > 0])
    served = dict(
        zip(pulls["id"].tolist(), np.where(pulls["shown"], pulls["shown"], pulls["issued"]).tolist(), strict=True)
    )
    return {name: (served[pull], pull) for name, pull in zip(names, ids.tolist(), strict=True) if pull in served}


def _follow(moves: dict[str, str], root: str) -> str:
    """Where the root has ended up. The way there is halved, so that a long chain is not walked again and again."""
    while root in moves:
        moves[root] = moves.get(moves[root], moves[root])
        root = moves[root]
    return root
