"""Concurrent clients that retry, and a ledger of all that they were told."""

import asyncio
import random
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, aclosing
from datetime import timedelta
from itertools import count

from stoprule.client import AlreadyExistsError, AsyncClient, Binary, Metric
from tests.support.embedded import SETTINGS, soon

RATES = {"a": 0.35, "b": 0.65}
WORKERS = 6
KINDS = {
    "joined": {},
    "plain": {},
    "units": {"metrics": {"extra": Metric(Binary())}},
    "window": {"window": timedelta(seconds=0.3), "grace": timedelta(0), "missing": 0},
    "large": {},
}
LARGE_BATCH = 2_500
"""The server takes it in parts."""


class Traffic:
    """Runs experiment after experiment inside `async with`. On the way out it holds the servers to the ledger."""

    def __init__(self, *addresses, prefix="traffic", varied=False):
        """If `varied`, its experiments are of each of the KINDS in turn."""
        self._prefix, self._kinds = prefix, list(KINDS) if varied else ["joined", "plain"]
        # Each client prefers one server, and turns to the others as it would behind a load balancer.
        orders = [addresses[place:] + addresses[:place] for place in range(len(addresses))]
        self._clients = [AsyncClient(f"ipv4:{','.join(order)}", timeout=120) for order in orders]
        self.issued = defaultdict(list)
        self.rewards = defaultdict(dict)
        """Those that were accepted."""
        self.late, self.values = Counter(), Counter()
        self.results = defaultdict(list)
        self.acknowledged = 0
        self._announced = []
        self._last = None

    async def __aenter__(self):
        self._workers = [asyncio.create_task(self._work(seed)) for seed in range(WORKERS)]
        self._watcher = asyncio.create_task(self._watch())
        return self

    async def progress(self, calls=20):
        """Returns once this many more reports are acknowledged."""
        goal = self.acknowledged + calls
        await soon(lambda: self._check_tasks() or self.acknowledged >= goal)

    async def __aexit__(self, kind, *_):
        async with AsyncExitStack() as stack:
            for client in self._clients:
                stack.push_async_callback(client.close)
            for task in (*self._workers, self._watcher):
                stack.callback(task.cancel)
            if kind is None:
                self._last = len(self.issued)
                await asyncio.gather(*self._workers)
                await soon(lambda: self._check_tasks() or len(self._announced) >= len(self.issued))
                await self._audit()

    def _check_tasks(self):
        for task in (*self._workers, self._watcher):
            if task.done():
                task.result()

    async def _work(self, seed):
        client, rng = self._clients[seed % len(self._clients)], random.Random(seed)
        for number in count():
            if self._last is not None and number > self._last:
                return
            name, kind = f"{self._prefix}-{number}", self._kinds[number % len(self._kinds)]
            try:
                experiment = await client.create(name, **SETTINGS, **KINDS[kind])
            except AlreadyExistsError:
                experiment = await client.experiment(name)
            while not (result := await self._play(experiment, kind, rng)):
                pass
            self.results[name].append(result)

    async def _play(self, experiment, kind, rng):
        """One batch and its rewards. Gives the result once there are no more pulls."""
        if kind == "joined":
            results = await asyncio.gather(*(self._pair(experiment, rng) for _ in range(rng.choice([1, 4, 12]))))
            return next(filter(None, results), None)
        name, size = experiment.name, LARGE_BATCH if kind == "large" else rng.choice([1, 1, 20])
        asked = {"units": [rng.randbytes(16).hex() for _ in range(size)]} if kind == "units" else {"n": size}
        if not (batch := await experiment.next_batch(**asked)).ids:
            return batch.result
        assert all(batch.is_new), "a retry gets the first reply"
        self.issued[name] += batch.ids
        if kind == "window" and rng.random() < 0.1:  # These are left to expire.
            return None
        rewards = [float(rng.random() < RATES[arm]) for arm in batch.arms]
        whose = {"units": batch.units} if kind == "units" else {"ids": batch.ids}
        if kind == "units":
            fates = await experiment.report_batch(**whose, rewards=rewards, metric="extra")
            self.values[name] += fates.count("accepted")
            self.late[name] += fates.count("late")
        fates = await experiment.report_batch(**whose, rewards=rewards)
        # A retry gets the first reply, so "duplicate" would mean that a pull was issued twice.
        assert set(fates) <= {"accepted", "late"}
        for pull, reward, fate in zip(batch.ids, rewards, fates, strict=True):
            if fate == "accepted":
                self.rewards[name][pull] = reward
        self.late[name] += fates.count("late")
        self.acknowledged += 1
        return None

    async def _pair(self, experiment, rng):
        """Single calls, which the client joins with those of other tasks."""
        name, unit = experiment.name, rng.choice([None, rng.randbytes(16).hex()])
        if (pull := await experiment.next(unit)).id is None:
            return pull.result
        assert pull.is_new, "a retry gets the first reply"
        self.issued[name].append(pull.id)
        reward = float(rng.random() < RATES[pull.arm])
        fate = await experiment.report(None if unit else pull.id, reward, unit=unit)
        assert fate in ("accepted", "late")
        if fate == "accepted":
            self.rewards[name][pull.id] = reward
        self.late[name] += fate == "late"
        self.acknowledged += 1
        return None

    async def _watch(self):
        async with aclosing(self._clients[0].watch()) as announcements:
            async for announcement in announcements:
                if not announcement.name.startswith(self._prefix):
                    continue
                self._announced.append(announcement.name)
                self.results[announcement.name].append(announcement.result)

    async def _audit(self):
        assert self._announced == list(self.issued), "each result is announced once, in order"
        for client in self._clients:
            for name, ids in self.issued.items():
                experiment, rewards = await client.experiment(name), self.rewards[name]
                status = await experiment.status()
                assert len(ids) == len(set(ids)) == status.pulls
                assert (status.observations, status.late) == (len(rewards), self.late[name])
                assert status.settings.window or status.pending == 0
                assert sum(metric.observations for metric in status.metrics.values()) == self.values[name]
                if rewards:
                    assert set(await experiment.report_batch(list(rewards), list(rewards.values()))) == {"duplicate"}
                assert self.results[name] == [status.result] * (WORKERS + 1), "there is one certificate"
