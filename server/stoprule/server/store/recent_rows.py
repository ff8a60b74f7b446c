"""What one server wrote last of an experiment. Many rewards come soon after their pulls, and then need no query."""

from collections import OrderedDict
from collections.abc import Iterable

from stoprule.server.store.database import Row
from stoprule.server.store.fresh_units import Fresh

_MOST_BLOCKS, _MOST_UNITS = 64, 2_000
_UNITS_IN_FLIGHT = 256
"""Up to this many are kept from earlier calls too, as concurrent callers' pulls and rewards interleave."""
_BYTES_A_BLOCK, _BYTES_A_UNIT = 300, 200


class RecentRows:
    """It is true only of the experiment's revision that it was made under, so changing such a row must raise that."""

    def __init__(self) -> None:
        self.blocks: OrderedDict[int, Row] = OrderedDict()
        """By the id of the first pull. Each ends with its packed pulls."""
        self.units: dict[str, int] = {}
        """Those that were enrolled last, with their pulls' ids."""
        self.fresh: Fresh | None = None
        """All the units that are not yet in their index, once they have been read."""
        self.changed = False
        """Whether the revision must rise, so that other replicas drop theirs."""

    @property
    def size(self) -> int:
        """An estimate, in bytes."""
        blocks = sum([_BYTES_A_BLOCK + len(row[-1]) for row in self.blocks.values()])
        return blocks + _BYTES_A_UNIT * len(self.units) + (self.fresh.size if self.fresh else 0)

    def note_blocks(self, written: Iterable[tuple[Row, int]], *, new: bool) -> None:
        """Each row comes with the number of its pulls that are pending. With none, it is seldom needed again.

        An older row does not come back in: it may be one that a prune is about to remove.
        """
        self.changed = True
        for row, pending in written:
            if not pending:
                self.blocks.pop(row[0], None)
            elif new or row[0] in self.blocks:
                self.blocks[row[0]] = row
            if len(self.blocks) > _MOST_BLOCKS:
                self.blocks.popitem(last=False)
        if not self.blocks:
            self.units = {}

    def note_units(self, ids: dict[str, int]) -> None:
        if len(self.units) + len(ids) <= _UNITS_IN_FLIGHT:
            self.units |= ids
        else:
            self.units = ids if len(ids) <= _MOST_UNITS else {}

    def drop(self, *, everywhere: bool) -> None:
        self.blocks.clear()
        self.units, self.fresh, self.changed = {}, None, everywhere
