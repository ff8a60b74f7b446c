"""The little that the rest of the store needs from a SQL database.

The store is plain SQL, since a toolkit's cost for each statement would outweigh the statements.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from stoprule.policies.core.errors import StopruleError

Row = tuple[Any, ...]
READERS = 3
"""How many transactions that only read a server runs at once."""


class StoreError(StopruleError):
    """The store cannot be used."""


class DamagedStoreError(StoreError):
    """A part of the store's file cannot be read."""


@dataclass(frozen=True, eq=False)
class Upsert:
    """A way to write a table's rows. Each holds its `key`, which starts with the experiment, and then the rest."""

    table: str
    key: tuple[str, ...]
    fixed: tuple[str, ...]
    changing: tuple[str, ...] = ()
    """What is replaced if the row is there. With none of these, it must not be."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return self.key + self.fixed + self.changing

    @cached_property
    def of_one(self) -> str:
        return self.of(f"VALUES ({', '.join('?' * len(self.columns))})")

    def of(self, source: str) -> str:
        changes = ", ".join(f"{column} = excluded.{column}" for column in self.changing)
        conflict = changes and f" ON CONFLICT ({', '.join(self.key)}) DO UPDATE SET {changes}"
        return f"INSERT INTO {self.table} ({', '.join(self.columns)}) {source}{conflict}"


class Database(ABC):
    """One transaction after another, for one thread at a time. Statements mark their parameters with `?`."""

    failures: ClassVar[tuple[type[Exception], ...]]
    """What the driver raises when the store, and not the statement, is at fault."""
    errors: ClassVar[tuple[type[Exception], ...]]
    """All that the driver raises."""
    waits: ClassVar[tuple[type[Exception], ...]] = ()
    """What it raises when a lock or a statement has run out of time. The store itself may be well."""
    writers: ClassVar[int]
    """How many transactions that write a server runs at once."""
    dialect: ClassVar[dict[str, str]]
    """How this database spells the `{placeholders}` of the schema."""
    lock_row = ""
    """Appended to a SELECT, it holds the row until the transaction ends."""
    lock_free_row = ""
    """The same, but it passes over a row that another transaction holds."""
    one_of: ClassVar[str]
    """Written after a column, it matches any value of the list that `listed` made into a parameter."""

    appends_units: ClassVar[bool] = False
    """Whether new units are appended first. It helps where a changed row costs a page, and needs a lone server.
    PostgreSQL logs only the row, and gains nothing by it."""

    is_current = False
    """Whether the store is known to have this release's format, with no data step left to do."""
    alone = False
    """Whether a transaction shuts out those of every other server, and has no time limit."""
    reading = False
    """Whether it only reads. Each transaction then sees the store as it was at one moment."""
    skew = 0
    """The nanoseconds that the database's clock was ahead of this machine's, when the latest transaction began."""
    changes = 0
    """Rises whenever a row is written, so it tells a transaction that reached the disk from one that only read."""

    _unsent: dict[Upsert, dict[object, dict[Row, Sequence[object]]]]
    """By experiment, and then by the rest of the key."""

    @abstractmethod
    def another(self, *, reading: bool) -> "Database":
        """The same store, for another thread. It must be closed before this one is."""

    @abstractmethod
    def listed(self, values: Sequence[int] | Sequence[str]) -> object: ...

    @abstractmethod
    def tables(self) -> set[str]: ...

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def commit(self) -> None:
        """Returns only when the transaction is durable."""

    @abstractmethod
    def rollback(self, cause: Exception | None = None) -> None:
        """Never fails: a broken connection is dropped, and `begin` gets a new one."""

    def run(self, sql: str, *parameters: object) -> list[Row]:
        self._send_before(sql)
        return self._execute(sql, parameters)

    @abstractmethod
    def _execute(self, sql: str, parameters: Sequence[object]) -> list[Row]: ...

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run a statement for each row. For many rows, `insert` and `update` are several times faster."""

    def find(
        self, table: str, columns: Sequence[str], experiment: int, key: str, values: Sequence[int] | Sequence[str]
    ) -> list[Row]:
        """The experiment's rows whose `key`, the rest of an index, is one of the values. They have no order.

        Unlike a statement with `one_of`, it takes the same time however many other rows the experiment has.
        """
        self._send_rows_of(table, experiment)
        select = f"SELECT {', '.join(columns)} FROM {table} WHERE experiment = ? AND {key}"
        if len(values) == 1:
            return self._execute(f"{select} = ?", (experiment, values[0]))
        return self._execute(f"{select} {self.one_of}", (experiment, self.listed(values)))

    @abstractmethod
    def find_spans(
        self, table: str, columns: Sequence[str], experiment: int, key: str, starts: Sequence[int], width: int
    ) -> list[Row]:
        """As `find`, for the rows whose `key` is among the `width` numbers from any of the starts."""

    @abstractmethod
    def find_numbers(self, table: str, column: str, experiment: int, key: str, texts: Sequence[str]) -> tuple[str, str]:
        """As `find`, for many texts and one column of whole numbers, and several times faster than a row for each.

        Gives the places of the texts that were found, and their numbers, each with commas between.
        """

    @abstractmethod
    def insert_numbers(self, table: str, column: str, experiment: int, key: str, numbers: Mapping[str, int]) -> None:
        """Add a row for each text, with its number. Only a store that `appends_units` passes over one that it has."""

    @abstractmethod
    def find_pairs(self, table: str, columns: Sequence[str], key: str, pairs: Sequence[tuple[int, str]]) -> list[Row]:
        """As `find`, for pairs of an experiment and a value."""

    def put(self, upsert: Upsert, rows: Sequence[Sequence[object]]) -> None:
        """The rows are sent later, with others: by the commit, or before the first statement that could read them."""
        if rows:
            unsent, width = self._unsent.setdefault(upsert, {}), len(upsert.key)
            for row in rows:
                unsent.setdefault(row[0], {})[tuple(row[1:width])] = row
            self.changes += len(rows)

    @abstractmethod
    def _write(self, rows: Mapping[Upsert, list[Sequence[object]]]) -> None:
        """Write what was put. A statement costs more than the rows that it carries."""

    def _send(self) -> None:
        if unsent := self._unsent:
            self._unsent = {}
            self._write({each: [row for own in rows.values() for row in own.values()] for each, rows in unsent.items()})

    def _send_before(self, sql: str) -> None:
        if self._unsent and any(upsert.table in sql for upsert in self._unsent):
            self._send()

    def _send_rows_of(self, table: str, experiment: int) -> None:
        if self._unsent and any(each.table == table and experiment in rows for each, rows in self._unsent.items()):
            self._send()

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.run_many(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", rows)

    def update(self, table: str, columns: Sequence[str], key: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Each row holds the new values of `columns`, then those of the primary `key`. No key may come twice."""
        changes = ", ".join(f"{column} = ?" for column in columns)
        self.run_many(f"UPDATE {table} SET {changes} WHERE {' AND '.join(f'{column} = ?' for column in key)}", rows)

    @abstractmethod
    def lacks_room(self, error: Exception) -> bool:
        """Whether one of its `failures` means that the disk is full."""

    def take_over(self) -> None:  # noqa: B027
        """Make the store fit to be served. Until this is called, having it open has changed nothing in it."""

    def hang_up_if_silent(self) -> None:  # noqa: B027
        """Make a statement fail whose answer is long overdue. Unlike the rest, it is for another thread to call."""

    def end_frozen_peers(self) -> None:  # noqa: B027
        """Between transactions: free the locks of other servers that have stopped in the middle of one."""

    def leave_no_trace(self) -> None:  # noqa: B027
        """Once this transaction commits, clear the files of what has been deleted, as far as a server can."""

    @abstractmethod
    def close(self) -> None: ...
