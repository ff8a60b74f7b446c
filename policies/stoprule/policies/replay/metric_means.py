"""The means of a log's further metrics, with intervals."""

from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.bets.first_cohort import rewards_for_own_variance
from stoprule.policies.certificate import arm_counts
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import AboveThreshold
from stoprule.policies.estimation.mean_intervals import mean_intervals
from stoprule.policies.replay.findings import Cohort


@dataclass(frozen=True)
class Measure:
    """One arm's mean. Its interval alone misses with probability at most delta, and is infinite while unknown."""

    arm: str
    count: int
    mean: float | None
    low: float
    high: float


def measures(design: Design, whole: Cohort) -> dict[str, list[Measure]]:
    found = {}
    for name, tally in whole.metrics.items():
        own = design.alone(name, AboveThreshold(design.metrics[name].reward.low))
        known = tally.count >= rewards_for_own_variance(tally)
        variance = np.where(known & (tally.squares > 0), tally.squares / np.maximum(tally.count - 1, 1), np.inf)
        low, high = mean_intervals(own, tally, 0 * tally.count, variance)
        ends = np.array([np.where(np.isnan(low), own.reward.low, low), np.where(np.isnan(high), own.reward.high, high)])
        found[name] = [
            Measure(each.arm, each.count, each.mean, *pair)
            for each, pair in zip(arm_counts(design, tally), ends.T.tolist(), strict=True)
        ]
    return found
