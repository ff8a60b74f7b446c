"""Webhooks that await delivery, and their receivers. A receiver goes by a hash, since its URL is a secret."""

from collections.abc import Sequence
from typing import NamedTuple

from stoprule.server.store.database import Database


class Letter(NamedTuple):
    """One message to one receiver."""

    receiver: str
    message: str
    created: int
    attempts: int
    body: bytes


def register(database: Database, receivers: Sequence[str], now: int, forget_before: int) -> None:
    """Have every replica write to these receivers, and give up on those that none has named for long."""
    database.run_many(
        "INSERT INTO receivers (receiver, seen) VALUES (?, ?)"
        " ON CONFLICT (receiver) DO UPDATE SET seen = excluded.seen",
        [(receiver, now) for receiver in sorted(receivers)],
    )
    for (receiver,) in database.run("DELETE FROM receivers WHERE seen < ? RETURNING receiver", forget_before):
        database.run("DELETE FROM outbox WHERE receiver = ?", receiver)


def receivers_since(database: Database, time: int) -> list[str]:
    return [receiver for (receiver,) in database.run("SELECT receiver FROM receivers WHERE seen >= ?", time)]


def add(database: Database, letters: Sequence[Letter]) -> None:
    database.insert("outbox", (*Letter._fields, "due"), [(*letter, letter.created) for letter in letters])


def claim(database: Database, receiver: str, now: int, until: int) -> Letter | None:
    """The letter that is longest overdue. No replica takes it again before `until`."""
    rows = database.run(
        f"SELECT {', '.join(Letter._fields)} FROM outbox WHERE receiver = ? AND due <= ? ORDER BY due LIMIT 1"
        f" {database.lock_free_row}",
        *(receiver, now),
    )
    if not rows:
        return None
    letter = Letter(*rows[0])
    letter = letter._replace(attempts=letter.attempts + 1)
    postpone(database, letter, until)
    return letter


def postpone(database: Database, letter: Letter, until: int) -> None:
    sql = "UPDATE outbox SET due = ?, attempts = ? WHERE receiver = ? AND message = ?"
    database.run(sql, until, letter.attempts, letter.receiver, letter.message)


def remove(database: Database, letter: Letter) -> None:
    database.run("DELETE FROM outbox WHERE receiver = ? AND message = ?", letter.receiver, letter.message)


def backlog(database: Database, receiver: str) -> tuple[int, int | None, int | None]:
    """How many letters wait, when the oldest was written, and when the next is due."""
    return database.run("SELECT count(*), min(created), min(due) FROM outbox WHERE receiver = ?", receiver)[0]
