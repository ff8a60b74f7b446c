"""Seeded calls of every kind on a driver, in no sensible order."""

import random
from datetime import timedelta

from stoprule.client import BestArm, Binary, Bounded, FailedPreconditionError, Metric, NoWorseThan
from stoprule.policies.design.sums import Sums

HOUR = timedelta(hours=1)
PLAIN = {"arms": ["a", "b", "c"], "goal": BestArm(0.01), "reward": Binary(), "seed": 1}
WINDOWED = PLAIN | {"window": HOUR, "missing": 0}
METRICS = {"refund": Metric(Binary(), NoWorseThan("a", 0.01)), "spend": Metric(Binary())}
KINDS = {
    "plain": PLAIN | {"max_backlog": 300},
    "budget": WINDOWED | {"max_pulls": 300},
    "summed": WINDOWED | {"reward": Bounded(0, 3), "combine": "sum", "missing": "worst"},
    "guarded": PLAIN | {"metrics": METRICS, "max_backlog": 300},
    "guarded in a window": WINDOWED | {"metrics": METRICS},
    "leased": WINDOWED | {"lease": HOUR / 4},
}


def untidy_calls(driver, seed, steps):
    """Makes one call for each step, and yields its reply."""
    rng, ids, leases = random.Random(seed), [0], []

    metrics = list(driver.experiment.settings.rules)

    def units():
        return [f"unit {rng.randrange(600)}" for _ in range(rng.randrange(1, 40))]

    def rewards(pulls):
        return [float(rng.random() < 0.5) for _ in pulls]

    def pull():
        if driver.experiment.settings.lease:
            lease = driver.lease()
            leases.extend([lease] * bool(lease.version))
            return lease, leases and driver.expose(rng.choice(leases[-3:]), units())
        batch = driver.next_batch(rng.randrange(1, 40)) if rng.random() < 0.5 else driver.next_for_units(units())
        ids.extend(batch.ids)
        return batch

    def some(most):
        return rng.sample(ids[-200:], min(most, len(ids)))

    def cohort():
        sums = {arm: Sums(10, 4, 4) for arm in "abc"}
        return driver.report_cohort(
            str(rng.randrange(4)), dict.fromkeys(sums, 1), sums, metrics=dict.fromkeys(metrics[1:], sums)
        )

    calls = {
        pull: 10,
        lambda: driver.report_batch(chosen := some(150), rewards(chosen), metric=rng.choice(metrics)): 6,
        lambda: driver.report_units(chosen := units(), rewards(chosen), metric=rng.choice(metrics)): 4,
        lambda: driver.release(some(5)): 1,
        lambda: driver.expire(some(5)): 1,
        lambda: driver.wait(HOUR * rng.random()): 3,
        lambda: driver.update(floors={"a": rng.random() / 3}): 1,
        lambda: driver.retire("c"): 0.2,
        driver.pause: 0.3,
        driver.resume: 2,
        driver.restart: 1,
        cohort: 1,
    }
    for call in rng.choices(list(calls), list(calls.values()), k=steps):
        try:
            yield call()
        except FailedPreconditionError as refusal:
            yield str(refusal)
