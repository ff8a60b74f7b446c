"""Cases run through a real server on loopback, by many callers whose rewards take uneven times."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.cases import Case
from benchmarks.running import Ending, ending
from benchmarks.tapes import Tapes, draws
from stoprule.client import AsyncClient, AsyncExperiment
from stoprule.server.app import Config, Server
from stoprule.server.logs import configure_logging

CALLERS = 32
BUDGET = 10**7
MEAN_DELAY = 0.002
"""In seconds. Delays are exponential, and a failure takes three times as long as a success."""


def served(case: Case, runs: int, seed: int) -> list[Ending]:
    configure_logging("warning")
    with TemporaryDirectory(prefix="stoprule-bench-") as folder:
        return asyncio.run(_serve(Path(folder), case, runs, seed))


async def _serve(folder: Path, case: Case, runs: int, seed: int) -> list[Ending]:
    config, ends = Config(db=str(folder / "bench.db"), listen="127.0.0.1:0", http="127.0.0.1:0"), []
    async with Server(config) as server, AsyncClient(server.address) as client:
        for run, (tapes, rng) in enumerate(draws(case, runs, seed)):
            arms, own = list(case.design().arms), int(rng.integers(2**31))
            experiment = await client.create(
                f"run-{run}", arms, case.goal, case.reward, delta=case.delta, seed=own, max_pulls=BUDGET
            )
            await asyncio.gather(*(_call(experiment, tapes, rng) for _ in range(CALLERS)))
            ends.append(ending(await experiment.wait()))
    return ends


async def _call(experiment: AsyncExperiment, tapes: Tapes, rng: np.random.Generator) -> None:
    """Single calls travel together, so they are several times quicker here than batches of one."""
    async for pull in experiment.pulls():
        reward = tapes.next(int(pull.arm))
        await asyncio.sleep(rng.exponential(MEAN_DELAY) * (0.5 if reward else 1.5))
        await experiment.report(pull.id, reward)
