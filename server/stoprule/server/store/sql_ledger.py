"""The stored rows of one experiment. Reads see this transaction's writes."""

from functools import cached_property

from stoprule.server.machine.identity import Identity
from stoprule.server.machine.ledger import Pulls
from stoprule.server.store import catalog
from stoprule.server.store.database import Database
from stoprule.server.store.epoch_rows import EpochRows
from stoprule.server.store.first_format import OldRows
from stoprule.server.store.pull_rows import PullRows
from stoprule.server.store.unit_rows import UnitRows


class SqlLedger:
    """The machine's ledger, and what only the service needs of an experiment's rows: receipts and the record."""

    def __init__(self, database: Database, key: int, identity: Identity) -> None:
        self._database = database
        self.key = key
        self._metrics = len(identity.settings.metrics)
        self._old = OldRows(database, key)
        self.units = UnitRows(database, key)
        self.epochs = EpochRows(database, key, identity)

    @cached_property
    def pulls(self) -> Pulls:
        return self._old.before(PullRows(self._database, self.key, self._metrics))

    @property
    def writes(self) -> int:
        """Rises whenever a row is written."""
        return self._database.changes

    def prune(self) -> None:
        catalog.add_to_trash(self._database, self.key, deleted=False)

    def receipt(self, request_id: str) -> tuple[bytes, bytes] | None:
        """The digest of the request that first came with this id, and its reply."""
        sql = "SELECT digest, reply FROM receipts WHERE experiment = ? AND request_id = ?"
        return next(iter(self._database.run(sql, self.key, request_id)), None) or self._old.receipt(request_id)

    def add_receipt(self, request_id: str, digest: bytes, reply: bytes) -> None:
        self._database.run(
            "INSERT INTO receipts (experiment, request_id, digest, reply) VALUES (?, ?, ?, ?)",
            self.key,
            request_id,
            digest,
            reply,
        )
