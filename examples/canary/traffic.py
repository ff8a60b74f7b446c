"""Stands in for a load balancer: it routes simulated requests, and reports which were slow and which failed."""

import argparse
import os
import random
import time
from collections import Counter

from stoprule.client import Client

OBJECTIVE_MS = 300
STABLE_MEDIAN_MS = 120
STABLE_ERRORS = 0.002
REQUESTS_AT_ONCE = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", nargs="?", default="canary")
    parser.add_argument("--slowdown", type=float, default=1.0, help="the canary's latency over the stable release's")
    parser.add_argument(
        "--errors", type=float, default=STABLE_ERRORS, help="the share of the canary's requests that fail"
    )
    flags = parser.parse_args()

    medians = {"stable": STABLE_MEDIAN_MS, "canary": STABLE_MEDIAN_MS * flags.slowdown}
    errors = {"stable": STABLE_ERRORS, "canary": flags.errors}
    rng, served = random.Random(1), Counter[str]()
    with Client(os.environ.get("STOPRULE_ADDRESS", "127.0.0.1:50051")) as client:
        experiment = client.experiment(flags.experiment)
        while (batch := experiment.next_batch(REQUESTS_AT_ONCE)).result is None:
            latencies = [medians[arm] * rng.lognormvariate(0, 0.5) for arm in batch.arms]
            if latencies:
                slow = [latency > OBJECTIVE_MS for latency in latencies]
                failed = [rng.random() < errors[arm] for arm in batch.arms]
                experiment.report_batch(batch.ids, slow, metrics={"error": failed})
            if batch.wait:
                time.sleep(batch.wait.retry_after.total_seconds())
            served.update(batch.arms)
    print(f"The canary served {served['canary']:,} of {served.total():,} requests.")


if __name__ == "__main__":
    main()
