"""Copies of a SQLite store: to a file while it is in use, and to PostgreSQL once it is not."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import NamedTemporaryFile

from stoprule.server.store import fresh_units, migrator
from stoprule.server.store.addresses import open_postgres
from stoprule.server.store.database import Database, StoreError
from stoprule.server.store.sqlite import Sqlite, list_tables

_ROWS_AT_ONCE = 2_000
_BOOKKEEPING = {"store", "migrating"}
"""The tables that have a row even in a store that has never held an experiment."""


def back_up(source: Path, target: Path) -> None:
    """Write the store as it is at one moment to a new file, which appears only once it is whole and durable."""
    _check_exists(source)
    if target.exists():
        raise StoreError(f"{target} exists, and a backup never overwrites a file")
    try:
        with (
            closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as connection,
            NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}-") as partial,
        ):
            if not {"store", "experiments"} <= list_tables(connection):
                raise StoreError(f"{source} is not a stoprule store")
            connection.execute("VACUUM INTO ?", [partial.name])
            os.fsync(partial.fileno())
            target.hardlink_to(partial.name)
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"cannot back {source} up to {target}: {error}") from error


def transfer(source: Path, url: str) -> dict[str, int]:
    """Copy every table to an empty PostgreSQL database in one transaction, and give the number of rows in each.

    It opens the file as a server does, so none can acknowledge a reward that the copy would miss. The file is not
    migrated: the copy has its format, even one that is half reached, and the copy's first server does the rest.
    """
    _check_exists(source)
    with closing(Sqlite(source)) as old, closing(open_postgres("to", url)) as new:
        tables, stage = sorted(old.tables()), migrator.stage_of(old)
        if not tables:
            raise StoreError(f"{source} is not a stoprule store")
        try:
            with migrator.exclusive(new):
                _make_empty_tables(new, stage)
                for table in tables:
                    for columns, rows in old.scan(table, _ROWS_AT_ONCE):
                        new.insert(table, columns, rows)
                if "fresh_units" in tables:
                    fresh_units.index_all(new)
                # The rows of deleted experiments may still be there, so their keys must not be used again.
                new.continue_keys(dict(old.run("SELECT name, seq FROM sqlite_sequence")))
                return {table: new.run(f"SELECT count(*) FROM {table}")[0][0] for table in tables}
        except (*old.errors, *new.errors) as error:
            raise StoreError(f"cannot transfer {source}: {error}") from None


def _make_empty_tables(database: Database, wanted: migrator.Stage) -> None:
    """Give the database the tables of a store at that stage, with no row in any."""
    if any(database.run(f"SELECT 1 FROM {table} LIMIT 1") for table in database.tables() - _BOOKKEEPING):
        raise StoreError("the PostgreSQL database already holds experiments; give an empty one")
    stage = migrator.stage_of(database)
    while stage < wanted and not stage.is_finished:
        stage = migrator.advance(database, stage)
    if stage != wanted:
        raise StoreError(
            "the two databases have different formats; serve the older one once with the release that served the other"
        )
    for table in database.tables() & _BOOKKEEPING:
        database.run(f"DELETE FROM {table}")


def _check_exists(source: Path) -> None:
    if not source.is_file():
        raise StoreError(f"there is no file {source}")
