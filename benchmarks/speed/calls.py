"""Calls a second, against Optuna and against a server that does nothing."""

from collections.abc import Iterator

import numpy as np
import optuna

from benchmarks.speed.caller import ENDLESS
from benchmarks.speed.references import reference
from benchmarks.speed.rig import Rig, alternately, batch_pair, crowd, metered, pair, timed
from stoprule.client import Client

SECONDS = 2


def beside_optuna(rig: Rig) -> Iterator[str]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rng = np.random.default_rng(0)
    with rig.servers() as servers, Client(servers[0].address) as client:
        one, batched = (client.create(name, **ENDLESS) for name in ("one", "batched"))
        for _ in range(20):  # Epochs are tiny at first, so that an experiment starts with a burst of folds.
            batch_pair(batched, rng, 1_000)
        with reference("optuna", rig.folder) as port:
            storage = optuna.storages.GrpcStorageProxy(host="127.0.0.1", port=port)
            study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(0))
            arms = {"arm": optuna.distributions.CategoricalDistribution(ENDLESS["arms"])}
            theirs, single, batches = alternately(
                lambda: timed(lambda: study.tell(study.ask(arms), float(rng.random() < 0.3)), SECONDS),
                lambda: timed(lambda: pair(one, rng), SECONDS),
                lambda: timed(lambda: batch_pair(batched, rng, 1_000), SECONDS),
            )
            storage.close()
        yield f"Optuna, ask and tell: {theirs.rate:,.0f} pairs/s; {theirs}"
        yield f"One caller: {single.rate:,.0f} pairs/s, {single.rate / theirs.rate:.1f}x Optuna; {single}"
        rate = 1_000 * batches.rate
        yield f"Batches of 1,000: {rate:,.0f} pairs/s, {rate / theirs.rate:,.0f}x Optuna; {batches}"


def beside_a_no_op(rig: Rig) -> Iterator[str]:
    rng, names = np.random.default_rng(0), [f"x{number}" for number in range(32)]
    with rig.servers() as servers, Client(servers[0].address) as client, reference("no-op", rig.folder) as port:
        for name in names:
            experiment = client.create(name, **ENDLESS)
            for _ in range(10):
                batch_pair(experiment, rng, 1_000)
        addresses = [server.address for server in servers]
        idle, apart, together = alternately(
            lambda: crowd([f"127.0.0.1:{port}"], names, 32, 0.5),
            lambda: metered(servers, lambda: crowd(addresses, names, 32, 0.5)),
            lambda: metered(servers, lambda: crowd(addresses, names[:1], 32, 0.5)),
            rounds=rig.rounds,
        )
    yield f"No-op server, 32 callers: {idle.rate:,.0f} calls/s; {idle}"
    for label, busy in {"32 experiments": apart, "one experiment": together}.items():
        ratio = f"{busy.rate / idle.rate:.2f}x no-op"
        yield f"32 callers on {label}: {busy.rate:,.0f} calls/s, {ratio}; {busy}; CPU {busy.cpu_ms:.2f} ms a call"
