"""One experiment's pulls, packed. A row holds a block: up to BLOCK pulls that were issued together.

A block is small enough to rewrite for one reward. Its key is the id of its first pull, and its ids lie in one span,
which runs from a multiple of BLOCK to just before the next. So any pull's id says where to look for its block.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.server.machine.identity import BLOCK
from stoprule.server.machine.ledger import OpenEpoch
from stoprule.server.machine.pull_records import PullRecords, PullState, join, layout_of, locate, pull_type
from stoprule.server.store.database import Database, Row, Upsert
from stoprule.server.store.recent_rows import RecentRows
from stoprule.wire.types.settings import Settings

_SHARED = ("id", "number", "epoch", "issued")
"""The first fields of a record. The row holds those of its first pull, and the others' follow from them."""
_COLUMNS = (*_SHARED, "packed")
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM blocks WHERE experiment = ?"
_BLOCKS = Upsert("blocks", ("experiment", "id"), _SHARED[1:], ("packed", "pending"))


class PullRows:
    def __init__(self, database: Database, key: int, settings: Settings, recent: RecentRows) -> None:
        self._database = database
        self._key = key
        self._recent = recent
        self._type = pull_type(*layout_of(settings))
        unstored = 0 if settings.lease else self._type["shown"].itemsize
        self._head = struct.Struct(f"<{len(_SHARED)}q{unstored}x")
        """The start of a record. Only a lease gives a use to the next field, which is otherwise 0 and left out."""
        self._size = self._type.itemsize - self._head.size
        self._from_id = f"{_SELECT} AND id >= ? AND id + length(packed) / {self._size} > ?"
        """Given the start of an id's span and the id, it selects the blocks from the one that holds that id."""
        formats = [("<i8", len(_SHARED)), f"V{self._size}"]
        self._halves = np.dtype({"names": ["shared", "packed"], "formats": formats, "offsets": [0, self._head.size]})
        """A record, seen as what its row holds once and what is packed."""

    def add(self, pulls: PullRecords) -> None:
        if len(pulls) == 1:
            self._write([self._block_of_one(pulls)], new=True)
            return
        blocks = self._pack(pulls, [*range(0, len(pulls), BLOCK), len(pulls)])
        firsts = pulls.view(self._halves)["shared"][::BLOCK].tolist()
        self._write(
            [((*first, packed), pending) for first, (packed, pending) in zip(firsts, blocks, strict=True)], new=True
        )

    def find(self, ids: Ints) -> PullRecords:
        pulls = self._unpack(self._blocks(ids))
        return pulls.take(_places(pulls, ids))

    @contextmanager
    def editing(self, ids: Ints) -> Iterator[PullRecords]:
        rows = self._blocks(ids)
        pulls = self._unpack(rows)
        if len(pulls) == len(ids) == 1 and rows[0][0] == ids[0]:
            yield pulls
            if (block := self._block_of_one(pulls))[0] != rows[0]:
                self._write([block])
            return
        places = _places(pulls, ids)
        edited = pulls if len(places) == len(pulls) else pulls.take(places)
        yield edited
        if edited is not pulls:
            pulls.put(places, edited)
        edges = [0]
        for row in rows:
            edges.append(edges[-1] + len(row[-1]) // self._size)
        blocks = zip(rows, self._pack(pulls, edges), strict=True)
        if changed := [((*row[:-1], packed), pending) for row, (packed, pending) in blocks if packed != row[-1]]:
            self._write(changed)

    def starting_at(self, first_id: int, limit: int) -> PullRecords:
        sql, full = f"{self._from_id} ORDER BY id LIMIT ?", limit // BLOCK + 2
        rows = self._database.run(sql, self._key, first_id & -BLOCK, first_id, full)
        pulls = self._unpack(rows)
        pulls = pulls[pulls["id"].searchsorted(first_id) :]
        if len(rows) == full and len(pulls) < limit:  # The blocks were not full ones.
            rows = self._database.run(sql, self._key, rows[-1][0] + 1, first_id, limit - len(pulls))
            pulls = join([pulls, self._unpack(rows)])
        return pulls[:limit]

    def first_pending(self, from_id: int) -> PullRecords:
        # In the first block, all that are pending may come before the id.
        sql = f"{self._from_id} AND pending > 0 ORDER BY id LIMIT 2"
        pulls = self._unpack(self._database.run(sql, self._key, from_id & -BLOCK, from_id))
        return pulls.compress((pulls["state"] == PullState.PENDING) & (pulls["id"] >= from_id))[:1]

    def of_epoch(self, epoch: OpenEpoch) -> PullRecords:
        sql = f"{_SELECT} AND id BETWEEN ? AND ? AND epoch = ? ORDER BY id"
        return self._unpack(self._database.run(sql, self._key, epoch.first_id, epoch.last_id, epoch.number))

    def _blocks(self, ids: Ints) -> list[Row]:
        if len(ids) == 1:
            keys = {ids.item() & -BLOCK}
        else:
            firsts = ids & -BLOCK
            keys = {*firsts[:1].tolist(), *firsts[1:][firsts[1:] != firsts[:-1]].tolist()}  # Ids mostly come in runs.
        recent = self._recent.blocks  # It holds only blocks that `add` wrote, and each has its span to itself.
        rows = [recent[key] for key in keys if key in recent]
        if others := sorted(key for key in keys if key not in recent):
            rows += self._database.find_spans("blocks", _COLUMNS, self._key, "id", others, BLOCK)
        return sorted(rows)

    def _write(self, blocks: Sequence[tuple[Row, int]], *, new: bool = False) -> None:
        """Each row comes with the number of its pulls that are pending."""
        self._database.put(_BLOCKS, [(self._key, *row, pending) for row, pending in blocks])
        self._recent.note_blocks(blocks, new=new)

    def _block_of_one(self, pull: PullRecords) -> tuple[Row, int]:
        """Most calls are about one pull, and NumPy's cost for each operation would be most of theirs."""
        record, pending = pull.tobytes(), int(pull["state"].item() == PullState.PENDING)
        return (*self._head.unpack_from(record), record[self._head.size :]), pending

    def _pack(self, pulls: PullRecords, edges: Sequence[int]) -> list[tuple[bytes, int]]:
        """The bytes of the pulls between each edge and the next, and how many of them are pending."""
        packed, states = pulls.view(self._halves)["packed"].tobytes(), pulls["state"].tobytes()
        return [
            (packed[start * self._size : end * self._size], states.count(PullState.PENDING, start, end))
            for start, end in pairwise(edges)
        ]

    def _unpack(self, rows: Sequence[Row]) -> PullRecords:
        if len(rows) == 1 and len(rows[0][-1]) == self._size:
            return np.frombuffer(bytearray(self._head.pack(*rows[0][:-1]) + rows[0][-1]), self._type)
        sizes = np.array([len(row[-1]) // self._size for row in rows], dtype=np.int64)
        halves = np.zeros(sizes.sum(), self._halves)
        halves["packed"] = np.frombuffer(b"".join([row[-1] for row in rows]), self._halves["packed"])
        halves["shared"] = (
            np.array([row[:-1] for row in rows], dtype=np.int64).reshape(-1, len(_SHARED)).repeat(sizes, 0)
        )
        pulls, within = halves.view(self._type), np.arange(len(halves)) - (sizes.cumsum() - sizes).repeat(sizes)
        pulls["id"] += within
        pulls["number"] += within
        return pulls


def _places(pulls: PullRecords, ids: Ints) -> Ints:
    """Where the pulls with these ids are, each once and in order."""
    if len(pulls) == len(ids) and (pulls["id"] == ids).all():
        return np.arange(len(ids))
    wanted = np.zeros(len(pulls) + 1, dtype=bool)
    wanted[locate(pulls["id"], ids)] = True
    return wanted[:-1].nonzero()[0]
