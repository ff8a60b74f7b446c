"""The little that the rest of the store needs from a SQL database."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from stoprule.policies.core.errors import StopruleError

Row = tuple[Any, ...]


class StoreError(StopruleError):
    """The store cannot be used."""


class Database(ABC):
    """One connection, which one thread uses at a time. Statements mark their parameters with `?`."""

    failures: ClassVar[tuple[type[Exception], ...]]
    """What the driver raises when the store, and not the statement, is at fault."""
    dialect: ClassVar[dict[str, str]]
    """How this database spells the `{placeholders}` of the schema."""
    lock_row: ClassVar[str]
    """Appended to a SELECT, it holds the row until the transaction ends."""
    one_of: ClassVar[str]
    """Written after a column, it matches any value of the list that `listed` made into a parameter."""

    each: ClassVar[str]
    """A table of the whole numbers that `listed` made into a parameter: each `value`, and its place `key` from 0."""

    changes = 0
    """Rises whenever a row is written, so it tells a transaction that reached the disk from one that only read."""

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
    def rollback(self) -> None:
        """Never fails: a broken connection is dropped, and `begin` makes a new one."""

    @abstractmethod
    def run(self, sql: str, *parameters: object) -> list[Row]: ...

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run a statement for each row. For many rows, `insert` and `update` are several times faster."""

    def find(
        self, table: str, columns: Sequence[str], experiment: int, key: str, values: Sequence[int] | Sequence[str]
    ) -> list[Row]:
        """The experiment's rows whose `key`, the rest of an index, is one of the values. They have no order.

        Unlike a statement with `one_of`, it takes the same time however many other rows the experiment has.
        """
        sql = f"SELECT {', '.join(columns)} FROM {table} WHERE experiment = ? AND {key} {self.one_of}"
        return self.run(sql, experiment, self.listed(values))

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.run_many(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", rows)

    def update(self, table: str, columns: Sequence[str], key: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Each row holds the new values of `columns`, then those of the primary `key`. No key may come twice."""
        changes = ", ".join(f"{column} = ?" for column in columns)
        self.run_many(f"UPDATE {table} SET {changes} WHERE {' AND '.join(f'{column} = ?' for column in key)}", rows)

    @abstractmethod
    def close(self) -> None: ...
