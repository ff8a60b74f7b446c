"""Reproduce published stopping times.

    python benchmarks/published.py PATH/li_cheung_2025_stopping_times.csv [--only PART] [--scale N]

The file holds the means that Li and Cheung (ICML 2025) published, one row for each agent, instance, K and delta.
"""

import argparse
import csv
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stoprule.policies import AboveThreshold, BestArm, Binary, SubGaussian, simulate
from stoprule.policies.core.arrays import Ints
from stoprule.policies.published.parts.optimum import bernoulli_best_arm

DELTA = 0.001
INSTANCES = ("AllWorse", "Unique_Qualified", "OneQuarter_Qualified", "HalfGood", "AllGood", "Linear")
GARIVIER_KAUFMANN = (  # Their Table 1: the means, D-tracking's pulls at delta 0.1, and w*.
    ((0.5, 0.45, 0.43, 0.4), 4_052, (0.417, 0.390, 0.136, 0.057)),
    ((0.3, 0.21, 0.2, 0.19, 0.18), 1_406, (0.336, 0.251, 0.177, 0.132, 0.104)),
)
CAP = 10**6
"""SEE's tail is heavy when arms sit at the threshold, so its runs are cut here and counted."""


def instance(name: str, arms: int) -> list[float]:
    if name == "AllWorse":
        return [0.25] * arms
    if name == "Linear":
        return np.linspace(0.35, 0.65, arms).tolist()
    good = {"Unique_Qualified": 1, "OneQuarter_Qualified": arms // 4, "HalfGood": arms // 2, "AllGood": arms}[name]
    return [0.65] * good + [0.5] * (arms - good)


def threshold_pulls(policy: str, means: Sequence[float], runs: int, **settings: Any) -> Ints:
    """With unit normal rewards, and the arms shuffled in each run."""
    settings |= {"goal": AboveThreshold(0.5), "reward": SubGaussian(1), "delta": DELTA, "policy": policy, "runs": 1}
    orders = (np.random.default_rng(run).permutation(means) for run in range(runs))
    return np.concatenate([simulate(named(order), seed=run, **settings).pulls for run, order in enumerate(orders)])


def best_pulls(policy: str, means: Sequence[float], runs: int, **settings: Any) -> Ints:
    settings |= {"goal": BestArm(), "reward": Binary(), "delta": 0.1, "policy": policy, "runs": runs, "seed": 0}
    return simulate(named(means), **settings).pulls


def named(means: Any) -> dict[str, float]:
    return {str(arm): float(mean) for arm, mean in enumerate(means)}


def estimate(pulls: Ints) -> str:
    return f"{pulls.mean():,.0f} ± {pulls.std(ddof=1) / np.sqrt(len(pulls)):,.0f}"


def beside(pulls: Ints, published: float) -> tuple[object, ...]:
    return len(pulls), estimate(pulls), f"{published:,.0f}", f"{pulls.mean() / published - 1:+.1%}"


class Benchmark:
    """Each part gives the heading of a table and then its rows."""

    PARTS = ("baselines", "see", "uncapped", "plentiful", "tracking", "entropy")

    def __init__(self, path: Path, scale: int) -> None:
        with path.open() as file:
            rows = [row for row in csv.DictReader(file) if float(row["delta"]) == DELTA]
        self.published = {(row["agent"], row["instance"], int(row["K"])): float(row["mean_stop"]) for row in rows}
        self.scale = scale

    def baselines(self) -> Iterator[tuple[object, ...]]:
        yield "Policy", "Instance", "K", "Runs", "Mean pulls", "Published", "Difference"
        for policy, agent, names in (("hdoc", "HDoC_Kano", INSTANCES), ("apgai", "APGAI", ["AllWorse"])):
            for arms, name in ((arms, name) for arms in (10, 50) for name in names):
                pulls = threshold_pulls(policy, instance(name, arms), self.scale * (20 if name == "AllWorse" else 150))
                yield f"`{policy}`", name, arms, *beside(pulls, self.published[agent, name, arms])

    def see(self, **options: float) -> Iterator[tuple[object, ...]]:
        yield "Instance", "K", "Runs", "Mean pulls", "Published", "Difference", "Median", "Runs cut"
        for arms, name in ((arms, name) for arms in (10, 50) for name in INSTANCES):
            pulls = threshold_pulls("see", instance(name, arms), self.scale * 40, max_pulls=CAP, options=options)
            published = self.published["SEE_recycle", name, arms]
            yield name, arms, *beside(pulls, published), f"{np.median(pulls):,.0f}", (pulls == CAP).sum()

    def uncapped(self) -> Iterator[tuple[object, ...]]:
        """SEE with its budget for each arm lifted, which tests whether that budget explains the difference."""
        return self.see(beta_base=1_000)

    def plentiful(self) -> Iterator[tuple[object, ...]]:
        yield "K", "Good arms", "Runs", "`pseeb`", "`see`", "Ratio"
        for arms, good in ((2_000, 1), (2_000, 20), (2_000, 200), (2_000, 2_000), (20_000, 20_000)):
            means, runs = [1.0] * good + [0.0] * (arms - good), self.scale * 10
            pseeb, see = (threshold_pulls(policy, means, runs) for policy in ("pseeb", "see"))
            yield f"{arms:,}", f"{good:,}", runs, estimate(pseeb), estimate(see), f"{pseeb.mean() / see.mean():.2f}"

    def tracking(self) -> Iterator[tuple[object, ...]]:
        yield "Means", "Runs", "Mean pulls", "Published", "Difference", "w*", "Published w*"
        for means, published, shares in GARIVIER_KAUFMANN:
            pulls = best_pulls("track-and-stop", means, self.scale * 200, options={"unproven_threshold": 1})
            splits = (" ".join(f"{w:.3f}" for w in split) for split in (bernoulli_best_arm(means).shares, shares))
            yield " ".join(map(str, means)), *beside(pulls, published), *splits

    def entropy(self) -> Iterator[tuple[object, ...]]:
        yield "Means", "`auto`", "`gap-entropy`", "Ratio", "`entropy-elimination`", "Seconds a run"
        for means, _, _ in GARIVIER_KAUFMANN:
            auto, usable = (best_pulls(policy, means, self.scale * 100) for policy in ("auto", "gap-entropy"))
            start = time.process_time()
            exact = best_pulls("entropy-elimination", means, 5)
            seconds = (time.process_time() - start) / len(exact)
            ours = estimate(auto), estimate(usable), f"{usable.mean() / auto.mean():.1f}"
            yield " ".join(map(str, means)), *ours, f"{exact.mean():.2e}", f"{seconds:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path, help="the published stopping times")
    parser.add_argument("--only", choices=Benchmark.PARTS, help="run one part")
    parser.add_argument("--scale", type=int, default=1, help="multiply the runs by this")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.path, arguments.scale)
    for part in [arguments.only] if arguments.only else Benchmark.PARTS:
        print(f"\n{part}\n")
        for number, row in enumerate(getattr(benchmark, part)()):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if not number:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
