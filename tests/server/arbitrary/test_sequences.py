"""Whatever is sent, in whatever order, the server never crashes, and a refusal changes nothing."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import grpc
import pytest

from stoprule.server.runtime import sweeper
from stoprule.server.store import schema
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.server.arbitrary.messages import Requests
from tests.support.embedded import serving, soon

STEPS = 300
REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS", "FAILED_PRECONDITION"}

pytestmark = pytest.mark.faults


class Store:
    """A second, read-only look at the server's file."""

    def __init__(self, connection):
        self.run = connection.execute

    def is_idle(self, now):
        sql = "SELECT 1 FROM experiments WHERE due <= ? UNION SELECT 1 FROM trash"
        return not self.run(sql, [now]).fetchone()

    def contents(self):
        """Even a retry that is refused leaves word that its group must never count. That is left out."""
        tables = (*schema.SMALL_TABLES, *schema.LARGE_TABLES)
        where = {"receipts": "WHERE digest <> CAST('group' AS BLOB)"}
        return [self.run(f"SELECT * FROM {table} {where.get(table, '')}").fetchall() for table in tables]

    def pending(self, name):
        sql = "SELECT total(pending) FROM blocks JOIN experiments USING (experiment) WHERE name = ?"
        return self.run(sql, [name]).fetchone()[0]


@pytest.mark.filterwarnings("error::RuntimeWarning")
async def test_arbitrary_calls_are_served_or_cleanly_refused(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(sweeper, "HELD_NANOSECONDS", 2**63)  # That chore could run beside a refused call.
    rng, now, path = random.Random(seed), [1_800_000_000 * 10**9], tmp_path / "stoprule.db"
    requests, codes = Requests(rng), Counter()
    async with serving(path, lambda: now[0]) as server, grpc.aio.insecure_channel(server.address) as channel:
        with closing(sqlite3.connect(path)) as connection:
            stub, store = ExperimentServiceStub(channel), Store(connection)
            for _ in range(STEPS):
                now[0] += rng.choice([-60, 2_000, 4_000]) * 10**9 if rng.random() < 0.03 else 1_000
                await soon(lambda: store.is_idle(now[0]))
                before, (method, request) = store.contents(), requests.next()
                try:
                    requests.hear(method, request, await getattr(stub, method)(request, timeout=60))
                    codes["OK"] += 1
                except grpc.RpcError as error:
                    codes[error.code().name] += 1
                    # A reward that is refused for its value or its time is counted as a fault, in the first table.
                    counted = method == "Report" and error.details().startswith(("reward:", "event_time:"))
                    changed = store.contents()[counted:] != before[counted:]
                    assert (error.code().name in REFUSALS, changed) == (True, False), (method, request, error)  # noqa: PT017
            await soon(lambda: store.is_idle(now[0]))
            async for listed in server.client.list(state="running"):
                status = await (await server.client.experiment(listed.name)).status()
                assert status.pending == store.pending(status.name) == sum(arm.pending for arm in status.arms)
    assert min(codes["OK"], codes.total() - codes["OK"]) > STEPS / 10
