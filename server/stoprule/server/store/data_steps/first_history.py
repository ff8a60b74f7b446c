"""Starting the history of experiments from formats 1 and 2, which kept none.

Each gets its creation, whose time is known, and an entry that marks where the gap after it ends.
"""

import time

import msgspec

from stoprule.server.machine.identity import moment_of
from stoprule.server.store.data_steps.steps import Place
from stoprule.server.store.database import Database

_EXPERIMENTS_AT_ONCE = 100


def start(database: Database, place: Place) -> Place | None:
    found = database.run(
        "SELECT experiment, created, state FROM experiments JOIN identities USING (experiment)"
        " WHERE experiment > ? ORDER BY experiment LIMIT ?",
        *(*(place or [-1]), _EXPERIMENTS_AT_ONCE),
    )
    now, rows = time.time_ns() + database.skew, []
    for key, created, state in found:
        rows.append((key, 1, _entry(created, "", "created", {})))
        rows.append((key, 2, _entry(now, "stoprule", "upgraded", {"state": state})))
    database.insert("history", ("experiment", "number", "entry"), rows)
    return (found[-1][0],) if len(found) == _EXPERIMENTS_AT_ONCE else None


def _entry(at: int, actor: str, action: str, after: dict[str, str]) -> bytes:
    entry = {"time": moment_of(at), "actor": actor, "action": action, "before": {}, "after": after}
    return msgspec.msgpack.encode(entry)
