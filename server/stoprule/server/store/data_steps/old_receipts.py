"""Moving the receipts of format 1, which format 2 left in `old_receipts`, and taking the units' ids out of them."""

from itertools import accumulate

from google.protobuf.message import DecodeError

from stoprule.server.store.data_steps.steps import Place
from stoprule.server.store.database import Database
from stoprule.v1.pulls_pb2 import NextBatchResponse

_RECEIPTS_AT_ONCE, _BYTES_AT_ONCE = 500, 2**20
_FIRST_UNITS = "\0\0"
"""With a number after it, it stands in a reply for that many units from the start of the request."""


def move(database: Database, _: Place) -> Place | None:
    """Move the first few. It needs no place, as those before them are gone."""
    sizes = database.run(
        "SELECT experiment, request_id, length(reply) FROM old_receipts"
        f" ORDER BY experiment, request_id LIMIT {_RECEIPTS_AT_ONCE}"
    )
    if not sizes:
        return None
    fitting = sum(total <= _BYTES_AT_ONCE for total in accumulate(size for *_, size in sizes))
    last = sizes[max(fitting - 1, 0)][:2]
    columns = ("experiment", "request_id", "digest", "reply")
    sql = f"DELETE FROM old_receipts WHERE (experiment, request_id) <= (?, ?) RETURNING {', '.join(columns)}"
    # Those of an experiment that was deleted or pruned are moved too, and the sweeper then clears them out.
    rows = [(*row, _without_ids(reply)) for *row, reply in database.run(sql, *last)]
    database.insert("receipts", columns, [row for row in rows if row[-1] is not None])
    return ()


def _without_ids(stored: bytes) -> bytes | None:
    """The reply as it is to be kept, or None if it cannot be kept without them."""
    try:
        reply = NextBatchResponse.FromString(stored)
    except DecodeError:  # A receipt does not say its kind, and no other reply has a field with the number of `units`.
        return stored
    if not reply.units:
        return stored
    # A short batch left out new units, but none before the last that it enrolled. If known units follow that one,
    # their places in the request are lost. Its retry is then served afresh, and still gives each unit its one pull.
    if (reply.fallback_arm or reply.WhichOneof("shortfall")) and not any(reply.is_new[-1:]):
        return None
    reply.units[:] = [f"{_FIRST_UNITS}{len(reply.units)}"]
    return reply.SerializeToString()
