"""The stored rows of one experiment. Reads see this transaction's writes."""

from collections.abc import Callable, Sequence
from functools import cached_property

from stoprule.policies.core.arrays import Bools
from stoprule.server.machine.identity import Identity
from stoprule.server.machine.ledger import Pulls
from stoprule.server.store import catalog, layer_rows, trimming
from stoprule.server.store.database import Database, Upsert
from stoprule.server.store.epoch_rows import EpochRows
from stoprule.server.store.pull_rows import PullRows
from stoprule.server.store.recent_rows import RecentRows
from stoprule.server.store.unit_rows import UnitRows
from stoprule.wire.types.layer import Layer

Receipts = dict[tuple[int, str], tuple[bytes, bytes] | None]
"""By an experiment's key and a request's id: the request's digest and its reply, if it has come before."""
ReceiptRow = tuple[str, bytes, bytes]
"""A request's id, its digest and its reply."""
_RECEIPTS = Upsert("receipts", ("experiment", "request_id"), ("digest", "reply", "epochs"))
_ANSWER = ("digest", "reply")


def find_receipts(database: Database, wanted: Sequence[tuple[int, str]]) -> Receipts:
    storable = [pair for pair in wanted if "\0" not in pair[1]]
    rows = database.find_pairs("receipts", _RECEIPTS.key + _ANSWER, "request_id", storable) if storable else []
    return dict.fromkeys(wanted) | {row[:2]: row[2:] for row in rows}


class SqlLedger:
    """The machine's ledger, and what only the service needs of an experiment's rows: receipts and the record."""

    def __init__(self, database: Database, key: int, identity: Identity, recent: RecentRows | None = None) -> None:
        self._database = database
        self.key = key
        self._name, self._settings = identity.name, identity.settings
        self.recent = recent or RecentRows()
        # A layer's other experiments look for this one's units in the index.
        self.units = UnitRows(database, key, self.recent, appends=not identity.settings.layer)
        self.epochs = EpochRows(database, key, identity)
        self.foreseen: Receipts = {}
        """What this transaction has looked up already. A receipt that it adds is no longer here."""
        self.may_name: Callable[[str], bool] = lambda _: False
        """Whether an error may tell the caller of the experiment with this name."""

    def through(self, database: Database, identity: Identity) -> "SqlLedger":
        """The same rows, for another worker's transaction."""
        if database is self._database:
            return self
        other = SqlLedger(database, self.key, identity, self.recent)
        other.epochs.learned_bytes = self.epochs.learned_bytes
        return other

    @cached_property
    def pulls(self) -> Pulls:
        return PullRows(self._database, self.key, self._settings, self.recent)

    @property
    def writes(self) -> int:
        """Rises whenever a row is written."""
        return self._database.changes

    def prune(self) -> None:
        self.recent.drop(everywhere=True)
        self._database.run("DELETE FROM fresh_units WHERE experiment = ?", self.key)  # Or they would be read again.
        catalog.add_to_trash(self._database, self.key, deleted=False)

    def trim(self, epochs: int) -> None:
        self.recent.drop(everywhere=True)
        trimming.start(self._database, self.key, epochs)

    def hold_range(self, layer: Layer, now: int) -> None:
        layer_rows.check_free(self._database, self._name, layer, now, self.may_name)
        layer_rows.hold(self._database, self.key, layer)

    def enrolled_elsewhere(self, layer: Layer, ids: Sequence[str], *, aliased: bool) -> Bools:
        return layer_rows.enrolled_elsewhere(self._database, self.key, layer, ids, aliased=aliased)

    def receipt(self, request_id: str) -> tuple[bytes, bytes] | None:
        """The digest of the request that first came with this id, and its reply."""
        if (self.key, request_id) in self.foreseen:
            return self.foreseen[self.key, request_id]
        rows = self._database.find("receipts", _ANSWER, self.key, "request_id", [request_id])
        return next(iter(rows), None)

    def add_receipts(self, receipts: Sequence[ReceiptRow], epochs: int) -> None:
        for own, _, _ in receipts:
            self.foreseen.pop((self.key, own), None)
        self._database.put(_RECEIPTS, [(self.key, *receipt, epochs) for receipt in receipts])
