"""Stands in for your monitoring: it simulates ten pods, and reports how many missed an objective in each interval."""

import argparse
import os
import random
from collections.abc import Callable
from itertools import count

from stoprule.client import Client

PODS = {"stable": 9, "canary": 1}
INTERVAL_SECONDS, REQUESTS = 5, 300
"""A pod serves so many requests in an interval."""
OBJECTIVE_MS, MOST_SLOW, MOST_ERRORS = 300, 0.06, 0.015
STABLE_MEDIAN_MS, STABLE_ERRORS = 120, 0.002
BURST_CHANCE, BURST_ERRORS = 0.05, 0.2
"""In any interval, a pod of either release may have a burst of errors."""

Sums = dict[str, tuple[int, int]]


def is_slow(median_ms: float, rng: random.Random) -> bool:
    slow = sum(median_ms * rng.lognormvariate(0, 0.5) > OBJECTIVE_MS for _ in range(REQUESTS))
    return slow > MOST_SLOW * REQUESTS


def is_failing(errors: float, rng: random.Random) -> bool:
    chance = BURST_ERRORS if rng.random() < BURST_CHANCE else errors
    return sum(rng.random() < chance for _ in range(REQUESTS)) > MOST_ERRORS * REQUESTS


def missed(misses: Callable[[float, random.Random], bool], levels: dict[str, float], rng: random.Random) -> Sums:
    """For each release: its pods, and how many of them missed an objective in this interval."""
    return {arm: (pods, sum(misses(levels[arm], rng) for _ in range(pods))) for arm, pods in PODS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", nargs="?", default="canary")
    parser.add_argument("--slowdown", type=float, default=1.0, help="the canary's latency over the stable release's")
    parser.add_argument(
        "--errors", type=float, default=STABLE_ERRORS, help="the share of the canary's requests that fail"
    )
    flags = parser.parse_args()

    medians = {"stable": STABLE_MEDIAN_MS, "canary": STABLE_MEDIAN_MS * flags.slowdown}
    errors, rng = {"stable": STABLE_ERRORS, "canary": flags.errors}, random.Random(1)
    with Client(os.environ.get("STOPRULE_ADDRESS", "127.0.0.1:50051")) as client:
        experiment = client.experiment(flags.experiment)
        for interval in count(1):  # A real job would wait here for the interval to end.
            slow, failing = missed(is_slow, medians, rng), missed(is_failing, errors, rng)
            experiment.report_aggregate(str(interval), weights=PODS, sums=slow, metrics={"failing": failing})
            if experiment.status().result:
                break
    print(f"The answer took {interval:,} intervals, or {interval * INTERVAL_SECONDS / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
