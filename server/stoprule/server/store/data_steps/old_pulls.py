"""Packing the pulls of format 1, which had a row for each, into blocks. Format 2 left those rows in `old_pulls`.

It spells out the layouts that it reads and writes, so that no later change to the server's records can alter it.
"""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np

from stoprule.server.store.data_steps.steps import UNREADABLE, Place
from stoprule.server.store.database import Database
from stoprule.v1 import record_pb2, settings_pb2

_PULLS_AT_ONCE = 1_000
_SPAN = 64
_SHOWN = struct.Struct("<q")
_PULL = struct.Struct("<iBddd")
"""The arm, state, reward, covariate and share. With a lease, the time that its unit was served comes before them."""
_PENDING = 0


class _Pull(NamedTuple):
    id: int
    number: int
    epoch: int
    issued: int
    arm: int
    state: int
    reward: float | None
    shown: int


def pack(database: Database, place: Place) -> Place | None:
    """Move the next pulls of one experiment. Its place is the experiment and the id that were moved last."""
    rows = database.run(
        f"SELECT experiment, {', '.join(_Pull._fields)} FROM old_pulls WHERE (experiment, id) > (?, ?)"
        f" ORDER BY experiment, id LIMIT {_PULLS_AT_ONCE}",
        *(place or (0, 0)),
    )
    if not rows:
        return None
    key = rows[0][0]
    pulls = [_Pull(*row[1:]) for row in rows if row[0] == key]
    if not database.run("SELECT 1 FROM trash WHERE experiment = ?", key):  # It was deleted or pruned otherwise.
        columns = ("experiment", "id", "number", "epoch", "issued", "pending", "packed")
        database.insert("blocks", columns, _blocks(database, key, pulls))
    database.run("DELETE FROM old_pulls WHERE experiment = ? AND id BETWEEN ? AND ?", key, pulls[0].id, pulls[-1].id)
    return key, pulls[-1].id


def _blocks(database: Database, key: int, pulls: Sequence[_Pull]) -> Iterator[tuple[object, ...]]:
    leased, shares_of = _has_lease(database, key), _share_reader(database, key)

    def packed(pull: _Pull) -> bytes:
        reward = math.nan if pull.reward is None else pull.reward
        rest = _PULL.pack(pull.arm, pull.state, reward, math.nan, shares_of(pull.epoch).get(pull.arm, math.nan))
        return _SHOWN.pack(pull.shown) + rest if leased else rest

    for run in _runs(pulls):
        first, pending = run[0], sum(pull.state == _PENDING for pull in run)
        yield key, first.id, first.number, first.epoch, first.issued, pending, b"".join(map(packed, run))


def _runs(pulls: Sequence[_Pull]) -> list[list[_Pull]]:
    """The pulls of each block: consecutive ones of one epoch and moment, within one span of ids."""
    runs: list[list[_Pull]] = []
    expected = None
    for pull in pulls:
        if (pull.id, pull.number, pull.epoch, pull.issued) != expected or pull.id % _SPAN == 0:
            runs.append([])
        runs[-1].append(pull)
        expected = pull.id + 1, pull.number + 1, pull.epoch, pull.issued
    return runs


def _has_lease(database: Database, key: int) -> bool:
    with suppress(*UNREADABLE):
        [(stored,)] = database.run("SELECT settings FROM identities WHERE experiment = ?", key)
        return settings_pb2.Settings.FromString(stored).lease.ToNanoseconds() > 0
    return True  # Its experiment is stopped, and this keeps all that its pulls held.


def _share_reader(database: Database, key: int) -> Callable[[int], dict[int, float]]:
    """Gives each arm's probability in an epoch, or none where they are no longer known.

    A pull of format 1 did not hold its own, and a withdrawal or a rollout may have written over its epoch's.
    """
    known: float = 0
    with suppress(*UNREADABLE):
        [(stored,)] = database.run("SELECT progress FROM experiments WHERE experiment = ?", key)
        progress = msgspec.msgpack.decode(stored)
        if not progress.get("steering", {}).get("withdrawn"):
            known = progress["recorded"] if progress.get("rollout") else math.inf

    @cache
    def shares_of(epoch: int) -> dict[int, float]:
        with suppress(*UNREADABLE):
            if epoch < known:
                sql = "SELECT plan, summary FROM epochs WHERE experiment = ? AND number = ?"
                [(plan, summary)] = database.run(sql, key, epoch)
                return _folded_shares(summary) if plan is None else _planned_shares(plan)
        return {}

    return shares_of


def _folded_shares(summary: bytes) -> dict[int, float]:
    epoch = record_pb2.Epoch.FromString(summary)
    return dict(zip(epoch.arm_indexes, epoch.shares, strict=True))


def _planned_shares(plan: bytes) -> dict[int, float]:
    dtype, _, data = msgspec.msgpack.decode(plan)["shares"]
    return dict(enumerate(np.frombuffer(data, dtype).tolist()))
