"""Cases made from published data. docs/benchmarks.md says where each file comes from. These columns are read:

- li_cheung_2025_stopping_times.csv: `agent`, `instance`, `K`, `delta` and `mean_stop`, for each algorithm and cell.
- upworthy.csv: `test_id`, `impressions` and `clicks`, for each headline outside the period of faulty randomisation.
- upworthy_faulty.csv: the same, from that period.
- mmlu_pro.csv: `item`, and then a 0 or 1 for each model, for each question.
- caption_contest/558.csv and 627.csv: the counts `unfunny`, `somewhat_funny` and `funny`, for each caption.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.cases import UNIT, Case
from stoprule.policies import AboveThreshold, BestArm, Resample
from stoprule.policies.core.arrays import Floats, Ints

STOPPING_TIMES, UPWORTHY, CAPTIONS = "li_cheung_2025_stopping_times.csv", "upworthy.csv", "caption_contest"
FAULTY, MMLU_PRO = "upworthy_faulty.csv", "mmlu_pro.csv"
RATINGS = {"unfunny": 0.0, "somewhat_funny": 0.5, "funny": 1.0}


@dataclass(frozen=True)
class Cell:
    """One of Li and Cheung's instances. Rewards are normal with variance 1, and the threshold is 0.5."""

    case: Case
    means: dict[str, float]
    """The mean pulls that they published for each algorithm."""

    @property
    def published(self) -> float:
        return min(self.means.values())


def cells(data: Path) -> list[Cell]:
    stops: dict[tuple[str, float, int], dict[str, float]] = defaultdict(dict)
    for row in _rows(data / STOPPING_TIMES):
        cell = row["instance"].removesuffix("_Qualified"), float(row["delta"]), int(row["K"])
        stops[cell][row["agent"]] = float(row["mean_stop"])
    return [
        Cell(Case(name, _instance(name, arms), AboveThreshold(0.5), UNIT, delta), means)
        for (name, delta, arms), means in sorted(stops.items())
    ]


def _instance(name: str, arms: int) -> tuple[float, ...]:
    if name == "AllWorse":
        return (0.25,) * arms
    if name == "Linear":
        return tuple(np.linspace(0.35, 0.65, arms).tolist())
    good = {"Unique": 1, "OneQuarter": arms // 4, "HalfGood": arms // 2, "AllGood": arms}[name]
    return (0.65,) * good + (0.5,) * (arms - good)


def headline_tests(data: Path) -> list[Case]:
    """The first 100 with 4 to 8 arms and a mean rate of 0.5% or more."""
    tests = defaultdict(list)
    for row in _rows(data / UPWORTHY):
        tests[row["test_id"]].append(int(row["clicks"]) / int(row["impressions"]))
    return [
        Case(name, tuple(rates), BestArm(fmean(rates) / 10))
        for name, rates in tests.items()
        if 4 <= len(rates) <= 8 and fmean(rates) >= 0.005
    ][:100]


def impressions(path: Path) -> list[Ints]:
    """Of each headline, by test."""
    tests = defaultdict(list)
    for row in _rows(path):
        tests[row["test_id"]].append(int(row["impressions"]))
    return [np.array(counts) for counts in tests.values() if len(counts) > 1]


def captions(data: Path, contest: int) -> tuple[Resample, ...]:
    rows = _rows(data / CAPTIONS / f"{contest}.csv")
    return tuple(Resample(list(RATINGS.values()), [int(row[rating]) for rating in RATINGS]) for row in rows)


def scores(path: Path) -> Floats:
    """By model and question: 1 for a right answer, and 0 for a wrong one."""
    return np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:].T


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
