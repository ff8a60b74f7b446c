"""What a long history, a great many pending pulls and a great many experiments do to a server."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial

import numpy as np

from benchmarks.speed.caller import ENDLESS, new_units
from benchmarks.speed.rig import Rig, Timings, alternately, batch_pair, crowd, metered, pair, timed
from stoprule.client import AsyncClient, Client, Experiment
from stoprule.server.store import fresh_units
from tests.support.servers import ServerProcess

BATCH = 10_000


def long_history(rig: Rig) -> Iterator[str]:
    rng, sizes = np.random.default_rng(0), (10_000, int(10_000_000 * rig.scale))
    with rig.servers("short") as short, rig.servers("long") as long:
        servers = short[0], long[0]
        for server, size in zip(servers, sizes, strict=True):
            with Client(server.address) as client:
                experiment = client.create("x", **ENDLESS)
                for _ in range(size // BATCH):
                    batch_pair(experiment, rng, BATCH)
        restarts = np.median([[_restart(server, "x") for server in servers] for _ in range(3)], axis=0)
        with Client(servers[0].address) as first, Client(servers[1].address) as second:
            young, old = first.experiment("x"), second.experiment("x")
            pairs = alternately(lambda: timed(lambda: pair(young, rng), 2), lambda: timed(lambda: pair(old, rng), 2))
        memory = [server.megabytes() for server in servers]
    for size, timings, restart, used in zip(sizes, pairs, restarts, memory, strict=True):
        yield f"At {size:,} observations: {timings} a pair; {used:.0f} MB; restart {restart:.2f} s"
    ratios = pairs[0].rate / pairs[1].rate, memory[1] / memory[0], restarts[1] / restarts[0]
    yield "Long history against short: time per call {:.2f}x, memory {:.2f}x, restart {:.2f}x".format(*ratios)


def many_units(rig: Rig) -> Iterator[str]:
    with grown(rig) as compare:
        yield compare()


@contextmanager
def grown(rig: Rig) -> Iterator[Callable[[], str]]:
    """Enrol the units of two stores, and give what compares them. It takes a whole cycle of appending and moving."""
    rng, sizes = np.random.default_rng(0), (int(300_000 * rig.scale), int(3_000_000 * rig.scale))
    batches = max(1, int(fresh_units.MOST * rig.scale) // 10_000)

    def enrol(experiment: Experiment, count: int, times: int) -> Timings:
        taken = []
        for _ in range(times):
            units, started = new_units(count), time.perf_counter()
            experiment.next_batch(units=units)
            experiment.report_batch(units=units, rewards=rng.random(count) < 0.3)
            taken.append(time.perf_counter() - started)
        return Timings(taken, sum(taken))

    def compare() -> str:
        sides = list(zip((few, many), experiments, strict=True))
        turns = [
            partial(metered, own, partial(enrol, each, *work)) for work in ((1, 20), (1_000, 10)) for own, each in sides
        ]
        pair_few, pair_many, small, large = alternately(*turns, rounds=batches)
        return (
            f"{sizes[1]:,} units against {sizes[0]:,}: time for a pair {pair_few.rate / pair_many.rate:.2f}x, for a"
            f" batch {small.rate / large.rate:.2f}x ({large.rate * 1_000:,.0f} pairs/s; {large}), its server's CPU"
            f" {large.cpu / small.cpu:.2f}x; memory {many[0].megabytes():.0f} MB against {few[0].megabytes():.0f} MB"
        )

    with ExitStack() as stack:
        few, many = (stack.enter_context(rig.servers(name)) for name in ("few", "many"))
        experiments = [stack.enter_context(Client(own[0].address)).create("x", **ENDLESS) for own in (few, many)]
        for experiment, size in zip(experiments, sizes, strict=True):
            enrol(experiment, BATCH, max(1, size // BATCH - batches // 2))
        yield compare


def many_pending(rig: Rig) -> Iterator[str]:
    """Expiry is held while the pulls pile up. Lifting the hold makes them all overdue at once."""
    rng, total = np.random.default_rng(0), int(8_000_000 * rig.scale)
    with rig.servers() as servers, Client(servers[0].address) as client:
        crowded, other = (
            client.create("x", **ENDLESS, window=timedelta(seconds=1), missing=0),
            client.create("y", **ENDLESS),
        )
        crowded.update(hold_expiry=True)
        for issued in range(BATCH, total + 1, BATCH):
            crowded.next_batch(BATCH)
            if issued == 10 * BATCH:
                early = servers[0].megabytes()
        late, restart = servers[0].megabytes(), _restart(servers[0], "x")
        pair(other, rng)
        crowded.update(hold_expiry=False)
        timings = timed(lambda: pair(other, rng), 1)
        while crowded.status().pending:
            timings += timed(lambda: pair(other, rng), 1)
        peak = servers[0].megabytes("VmHWM")
    yield f"{total:,} pending: {late:.0f} MB, against {early:.0f} MB at {10 * BATCH:,}; restart {restart:.2f} s"
    yield f"Their expiry: {timings.elapsed:.0f} s, {peak:.0f} MB at the peak"
    yield f"Other pairs meanwhile: {timings}, longest {timings.ms(100):.0f} ms"


def many_experiments(rig: Rig) -> Iterator[str]:
    names = [f"x{number}" for number in range(int(10_000 * rig.scale))]
    with rig.servers() as servers, Client(servers[0].address) as client:
        addresses = [server.address for server in servers]
        asyncio.run(_start_all(addresses[0], names))
        large, rng = client.create("large", **ENDLESS | {"arms": map(str, range(6_500))}), np.random.default_rng(0)

        def beside_the_large() -> Timings:
            done = threading.Event()

            def drive() -> None:
                while not done.wait(0.1):
                    batch_pair(large, rng, 100)

            with ThreadPoolExecutor() as pool:
                driving = pool.submit(drive)
                timings = crowd(addresses, names, 8, 5)
                done.set()
                driving.result()
            return timings

        alone, beside = alternately(lambda: crowd(addresses, names, 8, 5), beside_the_large)
        peak, pulls = servers[0].megabytes("VmHWM"), large.status().pulls
        yield f"{len(names):,} running experiments: {peak:.0f} MB at the peak; 8 callers {alone}"
        yield f"Beside 6,500 arms that took {pulls:,} pulls: {beside}, {beside.ms(99) / alone.ms(99):.2f}x the p99"


async def _start_all(address: str, names: list[str]) -> None:
    """Each experiment gets as far as its first fold."""

    async def start(client: AsyncClient, queue: Iterator[str]) -> None:
        for name in queue:
            experiment = await client.create(name, **ENDLESS)
            ids = (await experiment.next_batch(20)).ids
            await experiment.report_batch(ids, [0] * len(ids))

    async with AsyncClient(address) as client:
        queue = iter(names)
        await asyncio.gather(*(start(client, queue) for _ in range(32)))


def _restart(server: ServerProcess, name: str) -> float:
    """The seconds from kill -9 to the experiment's next pull."""
    started = time.perf_counter()
    with Client(server.restart().address) as client:
        experiment = client.experiment(name)
        experiment.report(experiment.next().id, 0)
    return time.perf_counter() - started
