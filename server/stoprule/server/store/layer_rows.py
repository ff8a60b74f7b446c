"""An experiment's range of its layer, among those of the others.

A range is held until its row's `free_at`. Bounds are whole buckets, so ranges that only touch never overlap.
"""

from collections.abc import Callable, Sequence

import numpy as np

from stoprule.policies.core.arrays import Bools
from stoprule.server.machine.identity import NEVER, moment_of
from stoprule.server.store.database import Database
from stoprule.server.store.recent_rows import RecentRows
from stoprule.server.store.unit_rows import UnitRows
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.layer import Layer
from stoprule.wire.types.lease import BUCKETS


def check_free(database: Database, name: str, layer: Layer, now: int, may_name: Callable[[str], bool]) -> None:
    """Refuse a range that overlaps that of an experiment with another name. No replica takes one until the commit."""
    database.run(f"SELECT 1 FROM store {database.lock_row}")
    holders = database.run(
        "SELECT name, low, high, free_at FROM layers JOIN experiments USING (experiment)"
        " WHERE layer = ? AND free_at > ? AND low < ? AND high > ? AND name <> ? ORDER BY free_at DESC, low LIMIT 1",
        *(layer.name, now, layer.bounds.high, layer.bounds.low, name),
    )
    for holder, low, high, free_at in holders:
        who = f"experiment {holder!r}" if may_name(holder) else "an experiment outside this token's prefix"
        until = "until it stops measuring"
        if free_at != NEVER:
            until = f"until its last lease has run out, at {moment_of(free_at):%Y-%m-%d %H:%M:%S} UTC"
        raise FailedPreconditionError(
            f"layer: {layer} overlaps {who}, which holds {low / BUCKETS:.9g} to {high / BUCKETS:.9g} {until}"
        )


def hold(database: Database, key: int, layer: Layer) -> None:
    """`check_free` must have passed in this transaction."""
    database.run(
        "INSERT INTO layers (experiment, layer, low, high, free_at) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (experiment) DO UPDATE SET free_at = excluded.free_at",
        *(key, layer.name, layer.bounds.low, layer.bounds.high, NEVER),
    )


def release(database: Database, key: int, at: int) -> None:
    """Only the first call sets the time."""
    database.run("UPDATE layers SET free_at = ? WHERE experiment = ? AND free_at = ?", at, key, NEVER)


def enrolled_elsewhere(database: Database, key: int, layer: Layer, ids: Sequence[str], *, aliased: bool) -> Bools:
    """Whether another experiment that holds a range of the layer has a pull for each id, or for an alias of it.

    No other has a pull for an id within this one's range. So unless the ids are `aliased` here, only the experiments
    that have aliases are searched.
    """
    others = database.run(
        "SELECT experiment, (SELECT min(unit) FROM aliases WHERE experiment = layers.experiment) IS NOT NULL"
        " FROM layers WHERE layer = ? AND free_at = ? AND experiment <> ?",
        *(layer.name, NEVER, key),
    )
    found = np.zeros(len(ids), dtype=bool)
    for other, has_aliases in others:
        if aliased or has_aliases:
            units = UnitRows(database, other, RecentRows())
            found |= units.ids(units.roots(ids)) > 0
    return found
