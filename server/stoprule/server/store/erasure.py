"""Finding and erasing a unit's id. Only the tables named here ever hold one."""

from collections.abc import Sequence
from contextlib import suppress

from google.protobuf.message import DecodeError

from stoprule.server.store.database import Database
from stoprule.server.store.recent_rows import RecentRows
from stoprule.server.store.unit_rows import UnitRows
from stoprule.v1.pulls_pb2 import NextBatchResponse

_PLACES = (("units", "unit"), ("aliases", "unit"), ("aliases", "root"), ("overrides", "unit"), ("held", "unit"))
_EXPERIMENTS_AT_ONCE, _RECEIPTS_AT_ONCE = 500, 2_000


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


def erase(database: Database, key: int, units: Sequence[str]) -> bool:
    """Gives whether any had an override."""
    overridden = bool(database.find("overrides", ("unit",), key, "unit", units))
    for table, column in _PLACES:
        database.run_many(f"DELETE FROM {table} WHERE experiment = ? AND {column} = ?", [(key, unit) for unit in units])
    return overridden


def scrub_old_receipts(database: Database, key: int, unit: str, after: str) -> str | None:
    """Blank the id in some of format 1's receipts, and say where to go on. Later receipts hold no ids."""
    where = "FROM old_receipts WHERE experiment = ? AND request_id > ?"
    ends = database.run(
        f"SELECT request_id {where} ORDER BY request_id LIMIT 1 OFFSET ?", key, after, _RECEIPTS_AT_ONCE
    )
    bound, last = ("AND request_id <= ?", ends[0]) if ends else ("", ())
    sql = f"SELECT request_id, reply {where} {bound} AND {database.holds_bytes.format('reply')}"
    for request_id, stored in database.run(sql, key, after, *last, NextBatchResponse(units=[unit]).SerializeToString()):
        with suppress(DecodeError):  # A receipt does not say its kind, and no other reply has a field of that number.
            reply = NextBatchResponse.FromString(stored)
            if unit in reply.units:
                reply.units[:] = ["" if each == unit else each for each in reply.units]
                row = reply.SerializeToString(), key, request_id
                database.update("old_receipts", ("reply",), ("experiment", "request_id"), [row])
    return last[0] if last else None
