"""What a data step is, and the two kinds that most migrations need."""

from collections.abc import Callable

import structlog
from google.protobuf.message import DecodeError
from msgspec import MsgspecError

from stoprule.server.store.database import Database

Place = tuple[int, ...]
"""How far a step has got. It is empty at the start."""
Step = Callable[[Database, Place], Place | None]
"""Does a few milliseconds of work, and gives the place to go on from, or None when nothing is left.

The work and the place are committed together, so no row is converted twice, however often the server is killed.
"""

UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, DecodeError, MsgspecError)
"""What the conversion of a damaged value may raise."""
_ROWS_AT_ONCE = 20
log = structlog.get_logger()


def rewrite(table: str, column: str, convert: Callable[[bytes], bytes], key: tuple[str, ...] = ("experiment",)) -> Step:
    """A step that replaces each value of a column of bytes. The table's primary `key` must be whole numbers."""
    keys, marks = ", ".join(key), ", ".join("?" * len(key))
    sql = f"SELECT {column}, {keys} FROM {table} WHERE ({keys}) > ({marks}) ORDER BY {keys} LIMIT {_ROWS_AT_ONCE}"

    def converted(stored: bytes, experiment: int) -> bytes:
        try:
            return convert(stored)
        except UNREADABLE as error:
            # One damaged experiment must not stop the others, and its old bytes must not pass for the new format.
            # With a zero byte in front they are neither a protobuf nor a MessagePack record, so it gets DATA_LOSS.
            log.error("unreadable state", table=table, experiment_key=experiment, error=repr(error))
            return b"\0" + stored

    def step(database: Database, place: Place) -> Place | None:
        rows = database.run(sql, *(place or [-1] * len(key)))
        changed = [(new, *at) for old, *at in rows if old is not None and (new := converted(old, at[0])) != old]
        database.update(table, (column,), key, changed)
        return rows[-1][1:] if len(rows) == _ROWS_AT_ONCE else None

    return step


def execute(statements: str) -> Step:
    """A step that changes the tables, for a change that has to wait for the steps before it."""

    def step(database: Database, _: Place) -> None:
        for statement in filter(str.strip, statements.format(**database.dialect).split(";")):
            database.run(statement)

    return step
