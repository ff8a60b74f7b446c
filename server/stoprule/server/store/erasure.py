"""Finding and erasing a unit's id. Only the tables named here ever hold one."""

from collections.abc import Sequence

from stoprule.policies.core.arrays import Ints
from stoprule.server.store.database import Database
from stoprule.server.store.recent_rows import RecentRows
from stoprule.server.store.unit_rows import UnitRows

_PLACES = (("units", "unit"), ("aliases", "unit"), ("aliases", "root"), ("overrides", "unit"), ("held", "unit"))
_EXPERIMENTS_AT_ONCE = 500


def holders(database: Database, unit: str, prefix: str, after: int) -> tuple[dict[int, str], int | None]:
    """Of some experiments with keys above `after`, those that hold the id; and where to go on, if any are left."""
    held = " OR ".join(
        f"EXISTS (SELECT 1 FROM {table} t WHERE t.experiment = e.experiment AND t.{column} = ? LIMIT 1 OFFSET 0)"
        for table, column in _PLACES
    )
    rows = database.run(
        f"SELECT experiment, name, {held} FROM experiments e WHERE experiment > ?"
        f" AND substr(name, 1, {len(prefix)}) = ? ORDER BY experiment LIMIT ?",
        *(*[unit] * len(_PLACES), after, prefix, _EXPERIMENTS_AT_ONCE),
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


def pulls_of(database: Database, key: int, units: Sequence[str]) -> Ints:
    ids = UnitRows(database, key, RecentRows()).ids(units)
    return ids[ids > 0]


def erase(database: Database, key: int, units: Sequence[str]) -> bool:
    """Gives whether any had an override."""
    overridden = bool(database.find("overrides", ("unit",), key, "unit", units))
    for table, column in _PLACES:
        database.run_many(f"DELETE FROM {table} WHERE experiment = ? AND {column} = ?", [(key, unit) for unit in units])
    return overridden
