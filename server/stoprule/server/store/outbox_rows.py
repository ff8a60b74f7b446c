"""Webhooks that await delivery, and their receivers. A receiver goes by a hash, since its URL is a secret."""

from collections.abc import Sequence
from typing import NamedTuple

from stoprule.server.store.database import Database


class Delivery(NamedTuple):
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


def enable(database: Database, receivers: Sequence[str]) -> None:
    database.run_many("UPDATE receivers SET gone = 0 WHERE receiver = ?", [(each,) for each in sorted(receivers)])


def disable(database: Database, receiver: str) -> None:
    database.run("UPDATE receivers SET gone = 1 WHERE receiver = ?", receiver)


def throttle(database: Database, receiver: str, until: int) -> None:
    database.run("UPDATE receivers SET quiet_until = ? WHERE receiver = ? AND quiet_until < ?", until, receiver, until)


def wishes(database: Database, receiver: str) -> tuple[bool, int]:
    """Whether the receiver has said that it is gone, and until when it is to be left alone."""
    rows = database.run("SELECT gone, quiet_until FROM receivers WHERE receiver = ?", receiver)
    return (bool(rows[0][0]), rows[0][1]) if rows else (False, 0)


def receivers_since(database: Database, time: int) -> list[str]:
    return [receiver for (receiver,) in database.run("SELECT receiver FROM receivers WHERE seen >= ?", time)]


def add(database: Database, deliveries: Sequence[Delivery]) -> None:
    database.insert("outbox", (*Delivery._fields, "due"), [(*delivery, delivery.created) for delivery in deliveries])


def claim(database: Database, receiver: str, now: int, until: int) -> Delivery | None:
    """The delivery that is longest overdue. No replica takes it again before `until`."""
    rows = database.run(
        f"SELECT {', '.join(Delivery._fields)} FROM outbox WHERE receiver = ? AND due <= ? ORDER BY due LIMIT 1"
        f" {database.lock_free_row}",
        *(receiver, now),
    )
    if not rows:
        return None
    delivery = Delivery(*rows[0])
    delivery = delivery._replace(attempts=delivery.attempts + 1)
    postpone(database, delivery, until)
    return delivery


def postpone(database: Database, delivery: Delivery, until: int) -> None:
    sql = "UPDATE outbox SET due = ?, attempts = ? WHERE receiver = ? AND message = ?"
    database.run(sql, until, delivery.attempts, delivery.receiver, delivery.message)


def remove(database: Database, delivery: Delivery) -> None:
    database.run("DELETE FROM outbox WHERE receiver = ? AND message = ?", delivery.receiver, delivery.message)


def backlog(database: Database, receiver: str) -> tuple[int, int | None, int | None]:
    """How many deliveries wait, when the oldest was written, and when the next is due."""
    return database.run("SELECT count(*), min(created), min(due) FROM outbox WHERE receiver = ?", receiver)[0]
