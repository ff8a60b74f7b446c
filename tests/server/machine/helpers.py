from datetime import UTC, datetime, timedelta

from stoprule.client import BestArm, Binary
from tests.support.embedded import soon

HOUR = timedelta(hours=1)
USUAL = {"arms": ["a", "b"], "goal": BestArm(0.01), "reward": Binary(), "seed": 1}
WINDOWED = USUAL | {"window": HOUR, "missing": 0, "steady": True}


def now(clock):
    return datetime.fromtimestamp(clock() / 1e9, UTC)


async def status_once(experiment, condition):
    async def check():
        status = await experiment.status()
        return condition(status) and status

    return await soon(check)


async def drained(experiment):
    return await status_once(experiment, lambda status: not status.pending or status.result)


def counted(status):
    """The number and the sum of the rewards in the folded epochs."""
    arms = [arm for arm in status.arms if arm.count]
    return sum(arm.count for arm in arms), round(sum(arm.count * arm.raw_mean for arm in arms), 6)


async def play(experiment, measure, count):
    batch = await experiment.next_batch(count)
    await experiment.report_batch(batch.ids, measure(batch.arms))
    return batch
