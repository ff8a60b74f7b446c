"""Queries across experiments. None of them loads or locks one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stoprule.server.store import schema, trimming
from stoprule.server.store.database import Database, Row
from stoprule.wire.types.status import State


class Entry(NamedTuple):
    key: int
    name: str
    state: str
    revision: int


def search(
    database: Database, after: int, limit: int, state: State | None, labels: Mapping[str, str], prefix: str = ""
) -> list[int]:
    """The keys of matching experiments, in the order of their creation."""
    sql = "SELECT experiment FROM experiments e WHERE experiment > ?"
    parameters: list[object] = [after]
    if prefix:
        sql += f" AND substr(name, 1, {len(prefix)}) = ?"
        parameters.append(prefix)
    if state:
        sql += " AND state = ?"
        parameters.append(state.value)
    for pair in labels.items():
        sql += " AND EXISTS (SELECT 1 FROM labels l WHERE l.experiment = e.experiment AND label = ? AND value = ?)"
        parameters += pair
    return [key for (key,) in database.run(f"{sql} ORDER BY experiment LIMIT ?", *parameters, limit)]


def count(database: Database, prefix: str) -> Counter[State]:
    """How many experiments whose names start with `prefix` are in each state."""
    sql = f"SELECT state, count(*) FROM experiments WHERE substr(name, 1, {len(prefix)}) = ? GROUP BY state"
    return Counter({State(state): number for state, number in database.run(sql, prefix)})


def newest(database: Database, state: State | None, prefix: str, limit: int) -> dict[int, str]:
    """The names of matching experiments by their keys, the latest first."""
    only, parameters = ("", ()) if state is None else ("AND state = ?", (state.value,))
    rows = database.run(
        f"SELECT experiment, name FROM experiments WHERE substr(name, 1, {len(prefix)}) = ? {only}"
        " ORDER BY experiment DESC LIMIT ?",
        *(prefix, *parameters, limit),
    )
    return dict(rows)


def entries(database: Database) -> list[Entry]:
    """Every experiment, the latest first."""
    rows = database.run("SELECT experiment, name, state, revision FROM experiments ORDER BY experiment DESC")
    return list(map(Entry._make, rows))


def labels(database: Database) -> list[tuple[int, str, str]]:
    """Every label: its experiment's key, its name and its value."""
    return database.run("SELECT experiment, label, value FROM labels")


def results(database: Database, after: int, limit: int, key: int | None = None) -> list[Row]:
    """The name, uid, result and number of those numbered above `after`, in order, of one experiment or of all."""
    only, parameters = ("", ()) if key is None else ("AND experiment = ?", (key,))
    return database.run(
        "SELECT name, uid, result, number FROM results JOIN experiments USING (experiment)"
        f" JOIN identities USING (experiment) WHERE number > ? {only} ORDER BY number LIMIT ?",
        *(after, *parameters, limit),
    )


def due(database: Database, now: int, limit: int) -> list[str]:
    """The experiments that have something to do by now, the longest overdue first."""
    return [
        name for (name,) in database.run("SELECT name FROM experiments WHERE due <= ? ORDER BY due LIMIT ?", now, limit)
    ]


def next_due(database: Database) -> int | None:
    """When any experiment first has something to do. That may be in the past."""
    [(soonest,)] = database.run("SELECT min(due) FROM experiments WHERE due IS NOT NULL")
    return None if soonest is None else int(soonest)


def add_to_trash(database: Database, key: int, *, deleted: bool) -> None:
    """Have an experiment's many rows removed in the background: all of them, or only those of its pulls."""
    database.run(
        "INSERT INTO trash (experiment, deleted) VALUES (?, ?)"
        " ON CONFLICT (experiment) DO UPDATE SET deleted = excluded.deleted",
        *(key, int(deleted)),
    )


def holding_rewards(database: Database) -> list[str]:
    """The experiments that hold rewards for units whose exposures have not come."""
    sql = "SELECT name FROM experiments e WHERE (SELECT min(arrival) FROM held WHERE experiment = e.experiment) > 0"
    return [name for (name,) in database.run(sql)]


def has_trash(database: Database) -> bool:
    return bool(database.run("SELECT 1 FROM trash UNION ALL SELECT 1 FROM trimming LIMIT 1"))


def empty_trash(database: Database, rows: int) -> bool:
    """Remove about this many rows of deleted and pruned experiments, and say whether more may be left."""
    sql = f"SELECT experiment, deleted FROM trash ORDER BY experiment LIMIT 1 {database.lock_free_row}"
    for key, deleted in database.run(sql):
        if not _remove_rows(database, key, schema.LARGE_TABLES if deleted else schema.PULL_TABLES, rows):
            database.run("DELETE FROM trash WHERE experiment = ?", key)
        return True
    return trimming.advance(database, rows)


def _remove_rows(database: Database, key: int, tables: Mapping[str, str], rows: int) -> bool:
    """Remove about this many of an experiment's rows from the tables, and say whether more may be left."""
    for table, column in tables.items():
        where = f"FROM {table} WHERE experiment = ?"
        for (last,) in database.run(f"SELECT {column} {where} ORDER BY {column} LIMIT 1 OFFSET ?", key, rows):
            database.run(f"DELETE {where} AND {column} <= ?", key, last)
            return True
        database.run(f"DELETE {where}", key)
    return False


def postpone(database: Database, name: str, until: int) -> None:
    database.run("UPDATE experiments SET due = ? WHERE name = ?", until, name)


def results_so_far(database: Database) -> int:
    [(results,)] = database.run("SELECT results FROM store")
    return int(results)


def unfinished(database: Database, keys: Sequence[int]) -> set[int]:
    """Those of the experiments that exist and have no result."""
    sql = f"SELECT experiment FROM experiments WHERE experiment {database.one_of} AND state <> ?"
    return {key for (key,) in database.run(sql, database.listed(keys), State.FINISHED.value)}


def touch(database: Database) -> None:
    """Write, and change nothing."""
    for step in (1, -1):
        database.run("UPDATE store SET results = results + ?", step)
