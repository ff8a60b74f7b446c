"""Running scenarios day by day on a store, under a release or under today's server, and reading what it then holds."""

import hashlib
import sqlite3
from contextlib import asynccontextmanager, closing
from functools import partial
from random import Random

import grpc
import psycopg
from google.protobuf.json_format import MessageToDict

from stoprule.v1.service_pb2 import GetExperimentRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.release.scenarios.traffic import START, Turn
from tests.support.embedded import serving, soon

PULL_COLUMNS = ("pull_id", "unit", "arm", "epoch", "issue_time", "exposure_time", "state", "covariate", "reward")


class _DeclaringFeatures(grpc.aio.UnaryUnaryClientInterceptor):
    """The second release hides some experiments from a caller that lacks this header."""

    async def intercept_unary_unary(self, continuation, details, request):
        features = (
            "clip,period,on_mismatch,metrics,covariates,ratio,max_arms,added_arms,retire_now,holdout,traffic,overrides"
        )
        return await continuation(
            details._replace(metadata=grpc.aio.Metadata(("stoprule-features", features))), request
        )


class Run:
    def __init__(self, db, scenarios, day):
        self.db, self.scenarios, self.day = db, scenarios, day
        self.client = self.stub = None

    def now(self):
        return START + self.day * 86_400 * 10**9

    @asynccontextmanager
    async def serving(self):
        async with (
            serving(self.db, self.now) as server,
            grpc.aio.insecure_channel(server.address, interceptors=[_DeclaringFeatures()]) as channel,
        ):
            self.client, self.stub = server.client, ExperimentServiceStub(channel)
            yield self

    async def create(self):
        for name, scenario in self.scenarios.items():
            await scenario.create(self.client, name)

    async def play(self, label=None):
        """Give each experiment today's traffic."""
        label = label or str(self.day)
        for status in [status async for status in self.client.list()]:
            if (scenario := self.scenarios.get(status.name)) and scenario.has_traffic(status):
                turn = Turn(self.day, label, Random(f"{status.name} {label}"), self.stub)
                await scenario.day(await self.client.experiment(status.name), turn)

    async def sleep(self):
        """Go to the next day, once the server has done all that falls due by then."""
        self.day += 1
        await soon(partial(_nothing_is_due, self.db, self.now()))

    async def finish(self, days):
        """Run the days that are left, and give each experiment's export."""
        await self.sleep()
        while self.day < days:
            await self.play()
            await self.sleep()
        return {name: await (await self.client.experiment(name)).export() for name in self.scenarios}

    async def readings(self):
        """Each experiment's status, with a digest of its pulls as `pull_digest`."""
        found = {}
        async for status in self.client.list():
            reply = await self.stub.GetExperiment(GetExperimentRequest(name=status.name))
            found[status.name] = MessageToDict(
                reply.experiment, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
            ) | {"pull_digest": await self._pull_digest(status.name)}
        return found

    async def _pull_digest(self, name):
        if getattr(self.scenarios.get(name), "is_pruned", False):
            return None
        digest = hashlib.sha256()
        async for pull in (await self.client.experiment(name)).export_pulls():
            values = [*(getattr(pull, column) for column in PULL_COLUMNS), *sorted(pull.metrics.items())]
            # The last digits of a reward may differ between machines.
            digest.update(" ".join(f"{it:.6g}" if isinstance(it, float) else str(it) for it in values).encode())
        return digest.hexdigest()[:16]


def _nothing_is_due(db, now):
    """No call says whether the server has caught up with its clock, so this alone looks into the store."""
    with closing((psycopg if str(db).startswith("postgresql") else sqlite3).connect(str(db))) as connection:
        return not connection.execute(f"SELECT 1 FROM experiments WHERE due <= {now}").fetchall()
