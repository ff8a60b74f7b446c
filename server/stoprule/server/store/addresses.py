"""From the value of `--db` to a database. That value may hold a password, so no error repeats a URL."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.store import migrator
from stoprule.server.store.database import Database, StoreError
from stoprule.server.store.sqlite import Sqlite

if TYPE_CHECKING:
    from stoprule.server.store.postgres import Postgres

_SCHEMES = ("postgresql://", "postgres://")
_MEANT_FOR_A_SERVER = re.compile(r"://|:.*@|password\s*=")


def open_database(db: str) -> Database:
    """The store, brought up to this release's format."""
    database = connect(db)
    try:
        database.take_over()
        migrator.migrate(database)
    except BaseException:
        database.close()
        raise
    return database


def connect(db: str) -> Database:
    """The store as it is. It must be taken over and migrated before it is served."""
    if db.startswith(_SCHEMES):
        return open_postgres("db", db)
    return Sqlite(sqlite_path("db", db, "must be the path of a SQLite file, or a URL that starts with postgresql://"))


def sqlite_path(field: str, text: str, problem: str = "must be the path of a SQLite file") -> Path:
    if _MEANT_FOR_A_SERVER.search(text):
        raise InvalidArgumentError(field, problem)
    return Path(text)


def open_postgres(field: str, url: str) -> "Postgres":
    if not url.startswith(_SCHEMES):
        raise InvalidArgumentError(field, "must be a URL that starts with postgresql://")
    try:
        from stoprule.server.store.postgres import Postgres
    except ImportError as error:
        raise StoreError(f"PostgreSQL needs stoprule to be installed with its extra `postgres`: {error}") from error
    return Postgres(url)
