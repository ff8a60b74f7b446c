"""Finding and erasing a unit's id. Only the tables named here, and `fresh_units`, ever hold one."""

from collections.abc import Sequence

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.server.store import fresh_units
from stoprule.server.store.database import Database
from stoprule.server.store.recent_rows import RecentRows
from stoprule.server.store.unit_rows import UnitRows

_PLACES = (("units", "unit"), ("aliases", "unit"), ("aliases", "root"), ("overrides", "unit"), ("held", "unit"))
_EXPERIMENTS_AT_ONCE = 500


def holders(database: Database, unit: str, prefix: str, after: int) -> tuple[dict[int, str], int | None]:
    """Of some experiments with keys above `after`, those that hold the id; and where to go on, if any are left."""
    tests: dict[tuple[str, str], object] = {(table, f"t.{column} = ?"): unit for table, column in _PLACES}
    if database.appends_units:
        tests["fresh_units", fresh_units.HOLDS] = fresh_units.packed([unit])
    held = " OR ".join(
        f"EXISTS (SELECT 1 FROM {table} t WHERE t.experiment = e.experiment AND {test} LIMIT 1 OFFSET 0)"
        for table, test in tests
    )
    rows = database.run(
        f"SELECT experiment, name, {held} FROM experiments e WHERE experiment > ?"
        f" AND substr(name, 1, {len(prefix)}) = ? ORDER BY experiment LIMIT ?",
        *(*tests.values(), after, prefix, _EXPERIMENTS_AT_ONCE),
    )
    found = {key: name for key, name, holds in rows if holds}
    return found, rows[-1][0] if len(rows) == _EXPERIMENTS_AT_ONCE else None


def in_trash(database: Database) -> list[int]:
    """The experiments that are deleted or pruned, and whose rows are on their way out."""
    return [key for (key,) in database.run("SELECT experiment FROM trash")]


def all_ids(database: Database, key: int, unit: str) -> list[str]:
    """The id and its aliases. One that was left would still name the pull."""
    rows = UnitRows(database, key, RecentRows())
    roots = rows.roots([unit])
    return roots + rows.aliases(roots)


def erase(database: Database, key: int, units: Sequence[str]) -> tuple[Ints, bool]:
    """Gives the pulls that they had, and whether any had an override."""
    pulls = {pull for (pull,) in database.find("units", ("pull",), key, "unit", units)}
    overridden = bool(database.find("overrides", ("unit",), key, "unit", units))
    for table, column in _PLACES:
        database.run_many(f"DELETE FROM {table} WHERE experiment = ? AND {column} = ?", [(key, unit) for unit in units])
    if database.appends_units:
        pulls |= fresh_units.erase(database, key, units)
    return np.array(sorted(pulls), dtype=np.int64), overridden
