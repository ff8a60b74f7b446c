"""The embedded store: one SQLite file, which one server owns."""

import copy
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import ClassVar

import msgspec
import structlog
from filelock import FileLock, Timeout

from stoprule.server.store import migrator
from stoprule.server.store.database import DamagedStoreError, Database, Row, StoreError, Upsert
from stoprule.wire.files import PRIVATE

OLDEST_SQLITE = (3, 35)
"""It has RETURNING."""
_WRITERS_CACHE_KIB = 16_384
_READERS_GRACE_MS = 250
_ROWS_A_STATEMENT = (64, 16, 4, 1)
"""With so few sizes, the statements stay prepared."""
_CHECKPOINT_PAGES = 10_000
"""New units change pages all over their index. By default all those would be written twice at nearly every commit."""
log = structlog.get_logger()


class Sqlite(Database):
    """Rows need no locks, as BEGIN IMMEDIATE has locked the whole file against other writers."""

    failures = (sqlite3.OperationalError, StoreError)
    errors = (sqlite3.Error,)
    writers = 1
    appends_units = True
    dialect: ClassVar = {
        "key": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "bytes": "BLOB",
        "clustered": "WITHOUT ROWID",
        "wide": "",
    }
    one_of = "IN (SELECT value FROM json_each(?))"
    _traces: int | None = None
    """While the write-ahead log may hold erased data: the milliseconds to wait for readers before emptying it."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        """A store that is not `durable` does not wait for the disk, and so must be thrown away after use."""
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            found, needed = (".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, OLDEST_SQLITE))
            raise StoreError(f"this Python has SQLite {found}, and the store needs {needed} or later, or PostgreSQL")
        self._path, self._durable, self._unsent = path.resolve(), durable, {}
        with ExitStack() as stack:
            try:
                self._open(stack)
            except Timeout:
                raise StoreError(
                    f"another server is using {path}, or an open EmbeddedClient; only one can use a SQLite file"
                ) from None
            except (sqlite3.Error, OSError, DamagedStoreError) as error:
                raise StoreError(f"cannot open {path}: {error}") from error
            self._held = stack.pop_all()

    def _open(self, stack: ExitStack) -> None:
        self._path.parent.stat()  # The lock would create a folder that is missing.
        stack.enter_context(FileLock(f"{self._path}.lock", mode=PRIVATE, blocking=False, thread_local=False))
        with suppress(FileExistsError):
            self._path.touch(PRIVATE, exist_ok=False)  # SQLite gives its other files the mode of this one.
            stack.callback(self._remove_if_empty)
        self._connect(stack)
        self.is_current = migrator.stage_of(self).is_finished
        self.run("SELECT 1 FROM json_each('[]')")  # Before 3.38, SQLite could be built without it.

    def _remove_if_empty(self) -> None:
        with suppress(OSError):
            if not self._path.stat().st_size:
                self._path.unlink()

    def take_over(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            try:
                Path(f"{self._path}{suffix}").chmod(PRIVATE)
            except FileNotFoundError:
                pass
            except OSError as error:  # It is another user's, or its file system has no modes.
                log.warning("cannot make the store private", file=f"{self._path}{suffix}", error=error.strerror)
        try:
            self.run("PRAGMA journal_mode = WAL")
        except sqlite3.Error as error:
            raise StoreError(f"cannot write to {self._path}: {error}") from error

    def _connect(self, stack: ExitStack) -> None:
        self._connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        stack.callback(self._connection.close)
        self.run("PRAGMA synchronous = FULL" if self._durable else "PRAGMA synchronous = OFF")
        self.run("PRAGMA fullfsync = ON")  # On macOS, a plain fsync leaves the data in the drive's cache.
        self.run("PRAGMA secure_delete = ON")  # A forgotten unit must not linger in a freed page.
        self.run("PRAGMA temp_store = MEMORY")
        self.run(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}")
        self.run("PRAGMA query_only = ON" if self.reading else f"PRAGMA cache_size = -{_WRITERS_CACHE_KIB}")

    def another(self, *, reading: bool) -> "Sqlite":
        other = copy.copy(self)
        other.reading, other._held, other._unsent = reading, ExitStack(), {}
        other._connect(other._held)
        return other

    def listed(self, values: Sequence[int] | Sequence[str]) -> object:
        return msgspec.json.encode(list(values)).decode()

    def tables(self) -> set[str]:
        return list_tables(self._connection)

    def begin(self) -> None:
        self.run("BEGIN" if self.reading else "BEGIN IMMEDIATE")

    def commit(self) -> None:
        self._send()
        self.run("COMMIT")
        if self._traces is not None:
            self._empty_wal()

    def lacks_room(self, error: Exception) -> bool:
        """A quota shows as a write that failed."""
        return getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)

    def leave_no_trace(self) -> None:
        self._traces = _READERS_GRACE_MS

    def _empty_wal(self) -> None:
        """It holds the pages as they were. If a reader, such as a backup, is in the way, later commits try again."""
        [(usual,)] = self.run("PRAGMA busy_timeout")
        self.run(f"PRAGMA busy_timeout = {self._traces}")
        self._traces = 0
        with suppress(sqlite3.OperationalError):  # The commit stands.
            [(busy, *_)] = self.run("PRAGMA wal_checkpoint(TRUNCATE)")
            self._traces = 0 if busy else None
        self.run(f"PRAGMA busy_timeout = {usual}")

    def rollback(self, cause: Exception | None = None) -> None:
        self._unsent.clear()
        with suppress(sqlite3.Error):
            self._connection.rollback()

    def _execute(self, sql: str, parameters: Sequence[object]) -> list[Row]:
        before = self._connection.total_changes
        try:
            rows = self._connection.execute(sql, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            _check_damage(error)
            raise
        self.changes += self._connection.total_changes - before
        return rows

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._send_before(sql)
        try:
            self.changes += max(self._connection.executemany(sql, rows).rowcount, 0)
        except sqlite3.DatabaseError as error:
            _check_damage(error)
            raise

    def _write(self, rows: Mapping[Upsert, list[Sequence[object]]]) -> None:
        changes = self.changes  # They were counted when they were put.
        for upsert, own in rows.items():
            start = 0
            for size in _ROWS_A_STATEMENT:
                while len(own) - start >= size:
                    self._execute(_putting(upsert, size), list(chain.from_iterable(own[start : start + size])))
                    start += size
        self.changes = changes

    def find_pairs(self, table: str, columns: Sequence[str], key: str, pairs: Sequence[tuple[int, str]]) -> list[Row]:
        values: dict[int, list[str]] = {}
        for experiment, value in pairs:
            values.setdefault(experiment, []).append(value)
        return self.run(
            f"SELECT {', '.join(f'found.{column}' for column in columns)} FROM json_each(?) owner"
            f" CROSS JOIN json_each(owner.value) given CROSS JOIN {table} found"
            f" WHERE experiment = CAST(owner.key AS INTEGER) AND found.{key} = given.value",
            msgspec.json.encode(values).decode(),
        )

    def find_spans(
        self, table: str, columns: Sequence[str], experiment: int, key: str, starts: Sequence[int], width: int
    ) -> list[Row]:
        self._send_rows_of(table, experiment)
        return self._execute(
            f"SELECT {', '.join(columns)} FROM (SELECT value AS start FROM json_each(?)) CROSS JOIN {table}"
            f" WHERE experiment = ? AND {key} BETWEEN start AND start + {width - 1}",
            (self.listed(starts), experiment),
        )

    def find_numbers(self, table: str, column: str, experiment: int, key: str, texts: Sequence[str]) -> tuple[str, str]:
        self._send_rows_of(table, experiment)
        [(places, numbers)] = self._execute(
            f"SELECT group_concat(given.key), group_concat(found.{column}) FROM json_each(?) given"
            f" CROSS JOIN {table} found WHERE experiment = ? AND found.{key} = given.value",
            (self.listed(texts), experiment),
        )
        return places or "", numbers or ""

    def insert_numbers(self, table: str, column: str, experiment: int, key: str, numbers: Mapping[str, int]) -> None:
        # Without OR IGNORE, SQLite would copy every page that it changes, so as to undo this one statement.
        sql = f"INSERT OR IGNORE INTO {table} (experiment, {key}, {column}) SELECT ?, key, value FROM json_each(?)"
        self.run(sql, experiment, msgspec.json.encode(numbers, order="sorted").decode())

    def scan(self, table: str, rows_at_once: int) -> Iterator[tuple[list[str], list[Row]]]:
        """All of a table, a part at a time: the names of its columns, and rows."""
        cursor = self._connection.execute(f"SELECT * FROM {table}")
        while rows := cursor.fetchmany(rows_at_once):
            yield [name for name, *_ in cursor.description], rows

    def close(self) -> None:
        self._held.close()


@cache
def _putting(upsert: Upsert, rows: int) -> str:
    row = f"({', '.join('?' * len(upsert.columns))})"
    return upsert.of(f"VALUES {', '.join([row] * rows)}").replace("INSERT", "INSERT OR FAIL", 1)


def _check_damage(error: sqlite3.DatabaseError) -> None:
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        raise DamagedStoreError(f"{error}: the file is damaged, so restore it from a backup") from None


def list_tables(connection: sqlite3.Connection) -> set[str]:
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    return {name for (name,) in connection.execute(sql)}
