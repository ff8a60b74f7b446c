"""Measure the pulls that `auto` takes, beside information bounds, published algorithms and peers."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scipy.stats import chisquare

from benchmarks import cases, cuped, datasets, forecasts, guarded, peers, plots, published, report, several, windows
from benchmarks.cases import Case
from benchmarks.running import Method, Runner, Sample, simulated
from benchmarks.served import CALLERS, served
from benchmarks.tapes import drive, on_tapes
from stoprule.policies import AboveThreshold, BestArm, Bounded
from stoprule.policies.checks.split_alarm import SplitAlarm
from stoprule.policies.core.arrays import Ints

AUTO = simulated("auto")
PEERS: dict[str, Method] = {
    "auto": on_tapes(partial(drive, "auto")),
    "fixed": on_tapes(partial(drive, "fixed")),
    "GrowthBook": on_tapes(peers.growthbook),
    "Thompson": on_tapes(peers.thompson),
    "fixed horizon": on_tapes(peers.fixed_horizon),
}
PUBLISHED_BUDGET = 10_000_000


@dataclass(frozen=True)
class Bench:
    runner: Runner
    data: Path
    plots: Path

    def cells(self) -> None:
        cells = datasets.cells(self.data)
        # The search for a single good arm varies the most from run to run.
        pairs = [(c, self.runner.measure(c.case, AUTO, 160 if c.case.name == "Unique" else 40)) for c in cells]

        def row(name: str) -> list[str]:
            own = [(cell, sample) for cell, sample in pairs if name in (cell.case.name, "All")]
            samples, least = [sample for _, sample in own], [cell.published for cell, _ in own]
            worst = max(sample.mean / cell.published for cell, sample in own)
            bound = geometric_mean(cell.case.bound() / cell.published for cell, _ in own)
            return [name, str(len(own)), report.ratio(samples, least), f"{worst:.2f}", f"{bound:.2f}", _wrong(samples)]

        names = [*dict.fromkeys(cell.case.name for cell in cells), "All"]
        headers = ["Instance", "Cells", "`auto` / best published", "Worst cell", "Bound / best published", "Wrong"]
        report.table("Published cells", headers, map(row, names))
        plots.published_cells(self.plots / "cells.svg", [pair for pair in pairs if pair[0].case.delta == 0.001])

    def covariates(self) -> None:
        cuped.table(self.runner, self.data)

    def upworthy(self) -> None:
        tests = datasets.headline_tests(self.data)
        # An even split is the yardstick, so it and `auto` get more runs.
        results = {
            name: self.runner.measure_each(tests, method, 16 if name in ("auto", "fixed") else 2)
            for name, method in PEERS.items()
        }
        even, bound = [sample.mean for sample in results["fixed"]], geometric_mean(test.bound() for test in tests)
        rows = [
            [name, f"{geometric_mean(s.mean for s in own):,.0f}", _paired(own, results["fixed"]), _wrong(own)]
            for name, own in results.items()
        ]
        rows.append(["information bound", f"{bound:,.0f}", f"{bound / geometric_mean(even):.2f}", ""])
        report.table("Upworthy", ["Method", "Pulls", "Of `fixed`", "Wrong"], rows)

    def captions(self) -> None:
        headers = ["Contest", "Question", "`auto`", "Seconds a run", "Wrong", "Bound", "Baseline", "Its pulls", "Ratio"]
        report.table("Caption contests", headers, self._caption_rows())

    def _caption_rows(self) -> Iterator[list[str]]:
        questions = (
            ("One above 0.3", AboveThreshold(0.3), 20, "hdoc", AboveThreshold(0.3)),
            ("The best within 0.05", BestArm(0.05), 3, "lil-ucb", BestArm()),  # It knows no tolerance.
        )
        for contest in (558, 627):
            for question, goal, runs, baseline, its_goal in questions:
                case = Case(f"{contest} {question}", datasets.captions(self.data, contest), goal, Bounded(0, 1))
                start, sample = time.perf_counter(), self.runner.measure(case, AUTO, runs)
                seconds = (time.perf_counter() - start) / len(sample.pulls)
                other = self.runner.measure(
                    replace(case, goal=its_goal, max_pulls=PUBLISHED_BUDGET), simulated(baseline), 2
                )
                ratio = f"{'< ' * bool(other.unanswered)}{sample.mean / other.mean:.3f}"
                own = [report.pulls(sample), f"{seconds:.1f}", _wrong([sample]), f"{case.bound():,.0f}"]
                yield [str(contest), question, *own, f"`{baseline}`", report.pulls(other), ratio]

    def several_arms(self) -> None:
        def row(measured: several.Measured) -> list[str]:
            case, policy = measured.case, measured.published
            sample, theirs = self.runner.measure(case, AUTO, measured.runs), ["-"] * 3
            if policy:  # LUCB takes up to millions of pulls, one at a time.
                other = self.runner.measure(case, simulated(policy), 2 if policy == "lucb" else 30)
                theirs = [f"`{policy}`", report.pulls(other), f"{sample.mean / other.mean:.3f}"]
            return [
                case.name,
                str(len(sample.pulls)),
                report.pulls(sample),
                _wrong([sample]),
                f"{case.bound():,.0f}",
                *theirs,
            ]

        headers = ["Question", "Runs", "`auto`", "Wrong", "Bound", "Published", "Its pulls", "Ratio"]
        report.table("Several arms", headers, map(row, several.measured(self.data)))

    def peers(self) -> None:
        def row(case: Case) -> list[str]:
            names = [name for name in PEERS if case.goal.tolerance or name != "fixed horizon"]
            own = {name: self.runner.measure(case, PEERS[name], 60) for name in names}
            cells = [f"{report.pulls(own[name])}; {_wrong([own[name]])}" if name in own else "-" for name in PEERS]
            return [case.name, *cells, f"{case.bound():,.0f}"]

        chosen = (case for case in cases.STEADY if case.reward.is_binary)
        report.table("Peers: pulls; wrong answers", ["Instance", *PEERS, "Bound"], map(row, chosen))

    def guardrails(self) -> None:
        methods = {name: partial(guarded.run_policy, name) for name in ("auto", "fixed")}
        methods |= {"GrowthBook": guarded.growthbook, "fixed horizon": guarded.fixed_horizon}

        def row(case: guarded.Guarded) -> list[str]:
            ends = [np.array(self.runner.repeat(case.name, partial(run, case), 60)).T for run in methods.values()]
            samples = [Sample(pulls, int(wrong.sum()), 0) for pulls, wrong in ends]
            cells = [f"{report.pulls(sample)}; {_wrong([sample])}" for sample in samples]
            return [case.name, *cells, f"{samples[0].mean / samples[2].mean:.2f}"]

        headers = ["Instance", *methods, "`auto` / GrowthBook"]
        report.table("Guardrails: pulls; wrong answers", headers, map(row, guarded.SHIP_DECISIONS))

    def alarm(self) -> None:
        def row(name: str) -> list[str]:
            tests = datasets.impressions(self.data / name)
            caught = [_alarms(count) for count in tests]
            caught += [chisquare(count).pvalue < 0.001 for count in tests]
            return [name, f"{len(tests):,}", *(f"{share:.1%}" for share in np.reshape(caught, (2, -1)).mean(axis=1))]

        headers = ["File", "Tests", "The alarm", "One chi-square test at 0.001"]
        report.table("The sample-ratio alarm", headers, map(row, (datasets.FAULTY, datasets.UPWORTHY)))

    def forecast(self) -> None:
        forecasts.coverage(self.runner)

    def weeks(self) -> None:
        windows.table(self.runner)

    def published(self) -> None:
        published.tables(self.runner, self.data)

    def server(self) -> None:
        def row(case: Case) -> list[str]:
            real, ideal = (self.runner.measure(case, method, 20) for method in (served, PEERS["auto"]))
            figures = report.pulls(real), report.pulls(ideal), _on_the_same_seeds(real, ideal)
            return [case.name, str(len(real.pulls)), *figures]

        headers = ["Instance", "Runs", "Server", "Simulator", "Ratio"]
        report.table(f"The server, with {CALLERS} callers", headers, map(row, (cases.FIVE_RATES, cases.FOUR_RATES)))


def _alarms(count: Ints) -> bool:
    """On one cohort at an even split."""
    design = Case("", (0.5,) * len(count), BestArm()).design()
    alarm = SplitAlarm.start(len(count))
    alarm.fold(np.full(len(count), 1 / len(count)), count)
    return bool(alarm.warnings(design.arms))


def _on_the_same_seeds(sample: Sample, other: Sample) -> str:
    ratio = sample.mean / other.mean
    error = (sample.pulls - ratio * other.pulls).std(ddof=1) / math.sqrt(len(sample.pulls)) / other.mean
    return f"{ratio:.3f} ± {error:.3f}"


def _wrong(samples: Sequence[Sample]) -> str:
    return f"{sum(sample.wrong for sample in samples) / sum(len(sample.pulls) for sample in samples):.1%}"


def _paired(samples: Sequence[Sample], others: Sequence[Sample]) -> str:
    """As `report.ratio`, over the runs that both made, which had the same draws. The error is that across the cases."""
    logs = np.log([own.mean / other.pulls[: len(own.pulls)].mean() for own, other in zip(samples, others, strict=True)])
    ratio = math.exp(logs.mean())
    return f"{ratio:.3f} ± {ratio * logs.std(ddof=1) / math.sqrt(len(logs)):.3f}"


PARTS = {
    "weeks": (Bench.weeks, None),
    "peers": (Bench.peers, None),
    "guardrails": (Bench.guardrails, None),
    "cells": (Bench.cells, datasets.STOPPING_TIMES),
    "upworthy": (Bench.upworthy, datasets.UPWORTHY),
    "captions": (Bench.captions, datasets.CAPTIONS),
    "several": (Bench.several_arms, None),
    "covariates": (Bench.covariates, None),
    "forecast": (Bench.forecast, None),
    "alarm": (Bench.alarm, datasets.FAULTY),
    "server": (Bench.server, None),
    "published": (Bench.published, datasets.STOPPING_TIMES),
}


def main() -> None:
    parser = report.parser(__doc__, PARTS)
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of published data")
    parser.add_argument("--plots", type=Path, default=Path("docs/plots"), help="the folder to write plots to")
    options = parser.parse_args()
    with report.runner_for(options) as runner:
        for name in options.only:
            part, needs = PARTS[name]
            if needs and not (options.data / needs).exists():
                print(f"\nSkipped {name}: it needs {options.data / needs}. docs/benchmarks.md says where to get it.")
            else:
                part(Bench(runner, options.data, options.plots))


if __name__ == "__main__":
    main()
