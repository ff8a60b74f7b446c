"""What a pair of single calls costs in the process, against the same pair through a server."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.speed.caller import ENDLESS
from benchmarks.speed.rig import Rig, Timings, alternately, batch_pair, metered, pair, timed
from stoprule.client import Client, Experiment
from stoprule.embedded import EmbeddedClient
from tests.support.servers import ServerProcess

SECONDS = 1


def beside_a_server(rig: Rig) -> Iterator[str]:
    """The CPU time is that of the caller and any server together."""
    if rig.postgres:  # An embedded client's store is always SQLite.
        return
    rng = np.random.default_rng(0)

    def turn(experiment: Experiment, servers: Sequence[ServerProcess]) -> Timings:
        before = time.process_time()
        taken = metered(servers, lambda: timed(partial(pair, experiment, rng), SECONDS))
        return replace(taken, cpu=taken.cpu + time.process_time() - before)

    with (
        rig.servers() as servers,
        Client(servers[0].address) as remote,
        EmbeddedClient(rig.folder / "embedded.db") as durable,
        EmbeddedClient() as passing,
    ):
        clients = {"Through a server": remote, "Embedded, with a file": durable, "Embedded, with no file": passing}
        turns = []
        for client in clients.values():
            experiment = client.create("pairs", **ENDLESS)
            for _ in range(20):  # Past the burst of folds that an experiment starts with.
                batch_pair(experiment, rng, 1_000)
            turns.append(partial(turn, experiment, servers if client is remote else []))
        taken = alternately(*turns, rounds=rig.rounds)
    for name, own in zip(clients, taken, strict=True):
        yield (
            f"{name}: {own.rate:,.0f} pairs/s, {taken[0].rate / own.rate:.2f}x a server's time; "
            f"CPU {own.cpu_ms:.2f} ms a pair, {own.cpu_ms / taken[0].cpu_ms:.2f}x; {own}"
        )
