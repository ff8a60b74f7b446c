"""Pairs a second, against Optuna and against a server that does nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import optuna

from benchmarks.speed.caller import BATCH, ENDLESS
from benchmarks.speed.references import reference
from benchmarks.speed.rig import TURN_SECONDS, Rig, Timings, alternately, batch_pair, calling, crowd, metered, timed
from stoprule.client import Client
from tests.support.servers import ServerProcess

ROWS = {
    "by_id": ("Batches of 1,000 by pull id", BATCH),
    "by_unit": ("Batches of 1,000 new units", BATCH),
    "exposures": ("Batches of 1,000 local exposures", BATCH),
    "one": ("One caller by pull id", 1),
    "one_by_unit": ("One caller by unit", 1),
    "32-tasks-1": ("32 tasks", 1),
    "32-threads-1": ("32 threads", 1),
    "32-tasks-32": ("32 tasks over 32 experiments", 1),
    "256-tasks-1": ("256 tasks", 1),
}
"""Each with the pairs of a step. Batches come first, so that the store's log has its full size for single commits."""
Measure = Callable[[], Timings]


def beside_the_peers(rig: Rig) -> Iterator[str]:
    """Every row and both peers take turns."""
    with ExitStack() as stack:
        servers = stack.enter_context(rig.servers())
        rows = {label: (stack.enter_context(calling(servers, work)), size) for work, (label, size) in ROWS.items()}
        rows |= stock_rows(servers)
        peers = stack.enter_context(asking_optuna(rig)), stack.enter_context(calling_a_no_op(rig))
        study, no_op, *taken = alternately(*peers, *(measure for measure, _ in rows.values()), rounds=rig.rounds)
    sized = {label: (own, size) for (label, (_, size)), own in zip(rows.items(), taken, strict=True)}
    yield from report(study, no_op, sized)


def report(study: Timings, no_op: Timings, rows: Mapping[str, tuple[Timings, float]]) -> Iterator[str]:
    yield f"Optuna, ask and tell: {study.rate:,.0f} pairs/s; {study}"
    yield f"No-op server, 32 stock callers: {no_op.rate / 2:,.0f} pairs/s; {no_op}"
    for label, (own, size) in rows.items():
        rate = own.rate * size
        yield (
            f"{label}: {rate:,.0f} pairs/s, {2 * rate / no_op.rate:.2f}x no-op, {rate / study.rate:,.1f}x Optuna;"
            f" {own}; CPU {own.cpu_ms / size * 1e3:,.0f} us a pair"
        )


def stock_rows(servers: Sequence[ServerProcess]) -> dict[str, tuple[Measure, float]]:
    """Generated stubs join nothing. A step of theirs is one call, and their own CPU time is not counted."""
    rng, names = np.random.default_rng(0), [f"x{number}" for number in range(32)]
    with Client(servers[0].address) as client:
        for name in names:
            experiment = client.create(name, **ENDLESS)
            for _ in range(10):  # Epochs are tiny at first, so that an experiment starts with a burst of folds.
                batch_pair(experiment, rng, BATCH)
    addresses = [server.address for server in servers]
    return {
        label: (partial(metered, servers, partial(crowd, addresses, own, 32, TURN_SECONDS)), 0.5)
        for label, own in {"32 stock callers": names[:1], "32 stock callers over 32 experiments": names}.items()
    }


@contextmanager
def calling_a_no_op(rig: Rig) -> Iterator[Measure]:
    with reference("no-op", rig.folder) as port:
        yield partial(crowd, [f"127.0.0.1:{port}"], ["x"], 32, TURN_SECONDS)


@contextmanager
def asking_optuna(rig: Rig) -> Iterator[Measure]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rng, arms = np.random.default_rng(0), {"arm": optuna.distributions.CategoricalDistribution(ENDLESS["arms"])}
    with reference("optuna", rig.folder) as port:
        storage = optuna.storages.GrpcStorageProxy(host="127.0.0.1", port=port)
        study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(0))
        yield partial(timed, lambda: study.tell(study.ask(arms), float(rng.random() < 0.3)), TURN_SECONDS)
        storage.close()


def further_metrics(rig: Rig) -> Iterator[str]:
    with rig.servers() as servers, calling(servers, "by_id") as plain, calling(servers, "metrics") as further:
        none, five = alternately(plain, further, rounds=rig.rounds)
    yield f"Five further metrics: {five.rate * BATCH:,.0f} pairs/s, {none.rate / five.rate:.2f}x the time of none"


def three_attributes(rig: Rig) -> Iterator[str]:
    with rig.servers() as servers:
        for plain, work in (("by_id", "segments"), ("one", "one_with_segments")):
            with calling(servers, plain) as without, calling(servers, work) as segmented:
                none, three = alternately(without, segmented, rounds=rig.rounds)
            yield (
                f"{ROWS[plain][0]}, with three attributes: {three.rate / none.rate:.2f}x the rate with none, and"
                f" {three.cpu_ms / none.cpu_ms:.2f}x the CPU time"
            )
