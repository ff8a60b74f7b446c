"""A replica's connections to PostgreSQL: their pool, and the time limits that the database holds them to."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import psycopg
import psycopg.abc
from psycopg.adapt import PyFormat, Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGresult
from psycopg_pool import ConnectionPool, PoolClosed

from stoprule.server.store.database import Row, StoreError

LOCK_SECONDS = 0.25
"""A longer wait for a lock is made of several, so that it does not keep a connection from other experiments."""
STATEMENT_SECONDS = 5
FROZEN_SECONDS = 10
"""A replica that says nothing for this long in the middle of a transaction loses it, and its locks."""
_MOST_PREPARED = 1_000
_CHANGES = b"INSERT", b"UPDATE", b"DELETE"

# A peer that has gone silent is given up on in seconds, not in the quarter of an hour that TCP takes.
_UNLESS_IN_URL = {
    "application_name": "stoprule",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


class Connection(psycopg.Connection[Any]):
    """A call makes about five short statements, and a cursor would spend more time on each than the database does."""

    preamble = ""
    """What each transaction must run first."""
    keeps_session = False

    def command(self, sql: str) -> PGresult:
        """The last result of statements that have no parameters."""
        return _checked(self.pgconn.exec_(sql.encode()))

    def statement(self, sql: str, parameters: Sequence[object], *, prepare: bool) -> tuple[list[Row], int]:
        """The rows that it gives, and the number that it changed."""
        adapter, names = self._adapter, self._statement_names
        values: Any = adapter.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        key = sql.encode(), adapter.types
        if key not in names and prepare and self.keeps_session and len(names) < _MOST_PREPARED:
            _checked(self.pgconn.prepare(name := b"stoprule_%d" % len(names), *key))
            names[key] = name
        if key in names:
            result = self.pgconn.exec_prepared(names[key], values, adapter.formats, Format.BINARY)
        else:
            result = self.pgconn.exec_params(key[0], values, adapter.types, adapter.formats, Format.BINARY)
        changed = result.command_tuples if (_checked(result).command_status or b"")[:6] in _CHANGES else 0
        if not result.ntuples:
            return [], changed or 0
        adapter.set_pgresult(result)
        return adapter.load_rows(0, result.ntuples, tuple), changed or 0

    @cached_property
    def _adapter(self) -> psycopg.abc.Transformer:
        return Transformer(self)

    @cached_property
    def _statement_names(self) -> dict[object, bytes]:
        return {}


def _checked(result: PGresult) -> PGresult:
    if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
        kind: type[psycopg.Error] = psycopg.OperationalError
        with suppress(KeyError):
            kind = psycopg.errors.lookup((result.error_field(DiagnosticField.SQLSTATE) or b"").decode())
        raise kind(result.error_message.decode(errors="replace").strip())
    return result


class Connections:
    """Any thread may use it."""

    def __init__(self, url: str, most: int) -> None:
        self._settings: dict[str, Any] = _UNLESS_IN_URL | _parse(url) | {"autocommit": True, "client_encoding": "UTF8"}
        self._most = most
        self._lock = threading.Lock()
        self._pool: ConnectionPool[Connection] | None = None

    def take(self) -> tuple[ConnectionPool[Connection], Connection]:
        """A connection, and the pool to give it back to."""
        if not (pool := self._pool):
            Connection.connect(**self._settings).close()  # A pool would hide why it cannot connect, and wait.
            with self._lock:
                pool = self._pool = self._pool or ConnectionPool(
                    connection_class=Connection,
                    kwargs=self._settings,
                    configure=_configure,
                    min_size=1,
                    max_size=self._most,
                    timeout=STATEMENT_SECONDS,
                    open=True,
                )
        try:
            return pool, pool.getconn()
        except PoolClosed:  # Another thread has just dropped it.
            return self.take()
        except psycopg.Error:
            self.drop(pool)
            raise

    def drop(self, pool: ConnectionPool[Connection]) -> None:
        """What broke one connection has most likely broken all, and a new one may reach a new primary."""
        with self._lock:
            if self._pool is pool:
                self._pool = None
        pool.close(timeout=1)

    def close(self) -> None:
        if pool := self._pool:
            self.drop(pool)


def _configure(connection: Connection) -> None:
    connection.prepare_threshold = None  # With any statement of its own, the driver drops them all at a rollback.
    [(process, commits)] = connection.execute("SELECT pg_backend_pid(), current_setting('synchronous_commit')")
    settings = {
        "lock_timeout": round(LOCK_SECONDS * 1_000),
        "statement_timeout": round(STATEMENT_SECONDS * 1_000),
        "idle_in_transaction_session_timeout": round(FROZEN_SECONDS * 1_000),
        # Every statement has an index. A plan made while a table was small would go on scanning it as it grew.
        "enable_seqscan": "off",
        "jit": "off",
    } | ({"synchronous_commit": "on"} if commits == "off" else {})
    connection.keeps_session = process == connection.info.backend_pid
    if connection.keeps_session:
        connection.execute("; ".join(f"SET {name} = {value}" for name, value in settings.items()))
    else:  # A pooler made the number up, and may give each transaction another session.
        connection.preamble = "".join(f"SET LOCAL {name} = {value}; " for name, value in settings.items())


def _parse(url: str) -> dict[str, Any]:
    """The URL's settings. libpq quotes what it cannot parse, and takes part of an unescaped password for the host."""
    if re.fullmatch(r"\w+://([^@/]*@)?[^@]*", url):
        with suppress(psycopg.Error, UnicodeError):
            return conninfo_to_dict(url)
    raise StoreError("the PostgreSQL URL is malformed; percent-encode any of @ / % & = and spaces in its password")
