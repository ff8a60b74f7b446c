"""The recipe of examples/canary, on nine pods against one that all have bursts of errors."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np

from stoprule.policies import Binary, Metric, NoWorseThan, Outcome
from stoprule.policies.design.sums import Sums
from tests.support.driver import Driver

PODS, INTERVAL, BURSTS = {"stable": 9, "canary": 1}, timedelta(seconds=5), 0.05
DELTA = 0.01
_GOAL = NoWorseThan("stable", 0.2, 0.1, minimize=True)
SETTINGS = {
    "arms": tuple(PODS),
    "goal": _GOAL,
    "reward": Binary(),
    "delta": DELTA,
    "steady": True,
    "deadline": timedelta(minutes=30),
    "metrics": {"failing": Metric(Binary(), _GOAL)},
}
"""Those of canary.toml."""
CASES = {"Equal releases": (BURSTS, Outcome.NONE), "The canary fails 20 points more often": (BURSTS + 0.2, Outcome.ARM)}
"""The canary's chance of a burst, and the outcome that is then wrong."""


class Ending(NamedTuple):
    outcome: Outcome
    minutes: float


def gate(bursts: float, rng: np.random.Generator) -> Ending:
    """`bursts` is the canary's chance of one in an interval. Any pod is slow in one interval of a hundred."""

    def missed(*chances: float) -> dict[str, Sums]:
        return {arm: Sums(pods, int(rng.binomial(pods, chances[arm == "canary"]))) for arm, pods in PODS.items()}

    driver, intervals = Driver(**SETTINGS), 0
    while not driver.result:
        intervals += 1
        driver.report_cohort(str(intervals), PODS, missed(0.01, 0.01), metrics={"failing": missed(BURSTS, bursts)})
        driver.jump(INTERVAL)
    return Ending(driver.result.outcome, intervals * INTERVAL / timedelta(minutes=1))


def ends_in(outcome: Outcome, bursts: float, rng: np.random.Generator) -> bool:
    return gate(bursts, rng).outcome is outcome
