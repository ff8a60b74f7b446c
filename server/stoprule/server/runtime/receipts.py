"""Safe retries: a request that comes again with its `request_id` gets its first reply."""

import copy
import hashlib
from typing import TypeVar

from google.protobuf.message import Message

from stoprule.policies.core.errors import check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.store.sql_ledger import SqlLedger
from stoprule.wire.types.failures import ConflictError

M = TypeVar("M", bound=Message)
_DIGEST_BYTES = 8


def checked_id(request_id: str) -> str:
    if len(request_id) > MAX_NAME or "\0" in request_id:
        check_text("request_id", request_id, longest=MAX_NAME)
    return request_id


def reused(request_id: str) -> ConflictError:
    return ConflictError(f"request_id: {request_id!r} was already used for another request")


class Receipt:
    def __init__(self, request: Message, request_id: str) -> None:
        self.id = checked_id(request_id)
        content = type(request).__name__.encode() + request.SerializeToString(deterministic=True)
        self.digest = hashlib.blake2b(content, digest_size=_DIGEST_BYTES).digest()

    def of_part(self, start: int) -> "Receipt":
        """That of a batch's items from `start`. A later part's id is longer than any that a caller may give."""
        if not (start and self.id):
            return self
        part = copy.copy(self)
        part.id = f"{self.id}{start:>{MAX_NAME}}"
        return part

    def first_reply(self, ledger: SqlLedger, kind: type[M]) -> tuple[M, int] | None:
        """The reply, and the `stop` that it was kept with."""
        stored = ledger.receipt(self.id) if self.id else None
        if stored is None:
            return None
        digest, reply = stored
        if digest[:_DIGEST_BYTES] != self.digest:
            raise reused(self.id)
        return kind.FromString(reply), int.from_bytes(digest[_DIGEST_BYTES:])

    def keep(self, ledger: SqlLedger, reply: Message, epochs: int, stop: int = 0) -> None:
        """It may be pruned once the `epochs` that have opened so far are done.

        If the reply is to a part of a batch, `stop` is where the next part starts.
        """
        if self.id:
            digest = self.digest + (stop.to_bytes(4) if stop else b"")
            ledger.add_receipts([(self.id, digest, reply.SerializeToString())], epochs)
