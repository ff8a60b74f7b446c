"""Bringing a store up to this release's format, in short transactions that any replica can continue.

A migration's first transaction changes the tables and raises the store's format, which shuts the release before out.
If it has data steps, that transaction also creates the table `migrating`, whose one row says how far they have got.
The last transaction drops it. A server takes no calls until `is_finished`.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from stoprule.server.store import schema
from stoprule.server.store.data_steps.steps import Place, execute
from stoprule.server.store.database import Database, StoreError

TRANSACTION_SECONDS = 0.1
"""After this long a transaction starts no further work."""


class Stage(NamedTuple):
    """Two stores at the same stage have the same tables. A later stage compares as greater."""

    format: int
    whole: bool
    """Whether all the data steps of that format are done."""
    step: int = 0
    """If they are not: the one that is under way."""

    @property
    def is_finished(self) -> bool:
        return self.whole and self.format >= len(schema.MIGRATIONS)


def stage_of(database: Database) -> Stage:
    stored = schema.check(database)
    if "migrating" not in database.tables():
        return Stage(stored, whole=True)
    return Stage(stored, whole=False, step=database.run("SELECT step FROM migrating")[0][0])


def migrate(database: Database) -> None:
    """Do all that is left. A store that needs nothing is not locked, so the other replicas do not wait."""
    while not database.is_current:
        take_turn(database)


def take_turn(database: Database) -> Stage:
    """Do one transaction's worth of what is left, and give the stage that the store has reached."""
    try:
        with exclusive(database):
            stage, until = stage_of(database), time.perf_counter() + TRANSACTION_SECONDS
            while not stage.is_finished:
                stage = advance(database, stage)
                if time.perf_counter() > until:
                    break
    except database.errors as error:
        raise StoreError(f"cannot migrate the store, and the next start will try again: {error}") from error
    database.is_current = stage.is_finished
    return stage


@contextmanager
def exclusive(database: Database) -> Iterator[None]:
    """A transaction that waits for those of all other servers to end, and keeps them waiting."""
    database.alone = True
    try:
        database.begin()
        yield
        database.commit()
    except Exception as error:
        database.rollback(error)
        raise
    finally:
        database.alone = False


def advance(database: Database, stage: Stage) -> Stage:
    """Do the next small piece of work, within an `exclusive` transaction."""
    return _start_migration(database, stage.format + 1) if stage.whole else _continue_step(database, stage)


def _start_migration(database: Database, number: int) -> Stage:
    migration = schema.MIGRATIONS[number - 1]
    execute(migration.statements)(database, ())
    database.run("UPDATE store SET format = ?", number)
    if migration.steps or not migration.additive:
        database.run("UPDATE store SET oldest_reader = ?", number)
    if migration.steps:
        database.run("CREATE TABLE migrating (step INTEGER NOT NULL, place TEXT NOT NULL)")
        database.run("INSERT INTO migrating VALUES (0, '[]')")
    return Stage(number, whole=not migration.steps)


def _continue_step(database: Database, stage: Stage) -> Stage:
    steps = schema.MIGRATIONS[stage.format - 1].steps
    [(stored,)] = database.run("SELECT place FROM migrating")
    place = steps[stage.step](database, msgspec.json.decode(stored, type=Place))
    step = stage.step + 1 if place is None else stage.step
    if step == len(steps):
        database.run("DROP TABLE migrating")
        database.leave_no_trace()
        return Stage(stage.format, whole=True)
    database.run("UPDATE migrating SET step = ?, place = ?", step, msgspec.json.encode(place or ()).decode())
    return stage._replace(step=step)
