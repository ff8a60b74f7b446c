"""The stored rows of one experiment. Reads see this transaction's writes."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.protobuf.message import DecodeError

from stoprule.server.store.database import Database
from stoprule.server.store.epoch_rows import EpochRows
from stoprule.server.store.pull_rows import PullRows
from stoprule.server.store.unit_rows import UnitRows
from stoprule.wire.types.failures import DataLossError


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Stop an experiment whose stored state does not decode. Starting it afresh would void its guarantee."""
    try:
        yield
    except (ValueError, TypeError, DecodeError) as error:
        raise DataLossError(f"experiment {name!r} is stopped, as its stored state cannot be read: {error}") from error


class Ledger:
    def __init__(self, database: Database, key: int) -> None:
        self.database = database
        self.key = key
        self.pulls = PullRows(database, key)
        self.units = UnitRows(database, key, self.pulls)
        self.epochs = EpochRows(database, key)

    def receipt(self, request_id: str) -> tuple[bytes, bytes] | None:
        """The digest of the request that first came with this id, and its reply."""
        sql = "SELECT digest, reply FROM receipts WHERE experiment = ? AND request_id = ?"
        return next(iter(self.database.run(sql, self.key, request_id)), None)

    def add_receipt(self, request_id: str, digest: bytes, reply: bytes) -> None:
        self.database.run(
            "INSERT INTO receipts (experiment, request_id, digest, reply) VALUES (?, ?, ?, ?)",
            self.key,
            request_id,
            digest,
            reply,
        )
