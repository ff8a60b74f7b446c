"""Safe retries: a request that comes again with its `request_id` gets its first reply."""

import hashlib
from collections.abc import Callable
from typing import TypeVar

from google.protobuf.message import Message

from stoprule.policies.core.errors import check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.store.sql_ledger import SqlLedger
from stoprule.wire.types.failures import ConflictError

M = TypeVar("M", bound=Message)


class Receipt:
    def __init__(self, request: Message, request_id: str) -> None:
        check_text("request_id", request_id, longest=MAX_NAME, empty=True)
        self._id = request_id
        content = request.DESCRIPTOR.name.encode() + request.SerializeToString(deterministic=True)
        self._digest = hashlib.blake2b(content, digest_size=8).digest()

    def first_reply(self, ledger: SqlLedger, kind: type[M]) -> M | None:
        stored = ledger.receipt(self._id) if self._id else None
        if stored is None:
            return None
        digest, reply = stored
        if digest != self._digest:
            raise ConflictError(f"request_id: {self._id!r} was already used for another request")
        return kind.FromString(reply)

    def keep(self, ledger: SqlLedger, reply: Message) -> None:
        if self._id:
            ledger.add_receipt(self._id, self._digest, reply.SerializeToString())

    def once(self, ledger: SqlLedger, kind: type[M], perform: Callable[[], M], *, always: bool = False) -> M:
        """The first reply, or that of `perform`.

        A call that wrote no row is harmless to repeat, and is kept only with `always`.
        """
        reply = self.first_reply(ledger, kind)
        if reply is None:
            writes = ledger.writes
            reply = perform()
            if always or ledger.writes != writes:
                self.keep(ledger, reply)
        return reply
