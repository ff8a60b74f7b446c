"""Count wrong answers on the hardest cases. It fails if an error rate is shown to be above delta."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np
from scipy.stats import binomtest

from benchmarks import (
    awkward_users,
    canary,
    defaults,
    faulty_data,
    guarded,
    hardest,
    rare_rewards,
    report,
    revenue,
    segments,
    several,
    untidy,
    windows,
)
from benchmarks.cases import NO_CHANGE, NO_LIFT, Case
from benchmarks.hardest import DELTA, GOALS
from benchmarks.running import Method, Runner, simulated

T = TypeVar("T")
RUNS, SLOW_RUNS = 2_000, 300
AUTO = simulated("auto")


@dataclass(frozen=True)
class Row:
    name: str
    count: Callable[[Runner], tuple[int, int]]
    """In how many runs it happened, and of how many."""
    delta: float | None = DELTA
    """The rate that it must keep. None if what it counts is no broken promise."""


def exceeds(wrong: int, runs: int, delta: float) -> bool:
    """The level is small, so that chance alone fails none of some hundreds of rows."""
    return bool(binomtest(wrong, runs, delta, alternative="greater").pvalue < 1e-4)


def measured(case: Case, method: Method, runs: int = RUNS) -> Callable[[Runner], tuple[int, int]]:
    """Wrong answers, as the case's true means judge them."""

    def count(runner: Runner) -> tuple[int, int]:
        sample = runner.measure(case, method, runs)
        return sample.wrong, len(sample.pulls)

    return count


def repeated(
    seeds: str, run: Callable[[np.random.Generator], T], runs: int = RUNS, counts: Callable[[T], object] = bool
) -> Callable[[Runner], tuple[int, int]]:
    """Runs that judge themselves. Their seeds follow from the text `seeds`."""

    def count(runner: Runner) -> tuple[int, int]:
        ends = runner.repeat(seeds, run, runs)
        return sum(bool(counts(end)) for end in ends), len(ends)

    return count


def _is_wrong(end: Any) -> bool:
    return bool(end.wrong)


def with_defaults() -> Iterator[Row]:
    for (place, traffic), goal in product(enumerate(defaults.TRAFFIC), defaults.GOALS):
        name = f"{goal}: {traffic.name}"
        yield Row(name, repeated(name, partial(defaults.is_wrong, goal, place)))


def known_faults() -> Iterator[Row]:
    for name, (_, _, is_true) in faulty_data.CASES.items():
        count = repeated(name, partial(faulty_data.certifies, name), SLOW_RUNS)
        yield Row(f"{name}: rightly certified", count, None) if is_true else Row(name, count)


def steady() -> Iterator[Row]:
    for trial in hardest.trials():
        goal, model = type(trial.case.goal).__name__, type(trial.case.reward).__name__
        yield Row(f"{goal}, {model}: {trial.condition}", measured(trial.case, trial.method))


def ties() -> Iterator[Row]:
    for case in (NO_CHANGE, NO_LIFT):
        yield Row(case.name, measured(case, AUTO))


def untidy_traffic() -> Iterator[Row]:
    for route, fault, goal in product((untidy.through_the_machine, untidy.through_analyze), untidy.FAULTS, GOALS):
        name = f"{route.__name__}, {goal.__name__}, {fault.name}"
        yield Row(name, repeated(name, partial(route, goal, fault)))


def guardrails() -> Iterator[Row]:
    """A case's name ends in its numbers of candidates and of guardrails."""
    runs = {case.name: partial(guarded.run_policy, "auto", case) for case in guarded.at_the_limits()}
    runs["Arms are added when it looks poor | up to 8 | 0"] = guarded.add_arms_when_it_looks_poor
    for name, run in runs.items():
        yield Row("{}; candidates: {}; guardrails: {}".format(*name.split(" | ")), repeated(name, run, RUNS, _is_wrong))


def by_segment() -> Iterator[Row]:
    for place, guard in enumerate(segments.GUARDED):
        yield Row(guard.name, repeated(f"{place} {guard.name}", guard.is_wrong))
    for place, harmless in enumerate(segments.HARMLESS):
        yield Row(f"No harm: {harmless.name}", repeated(f"{place} {harmless.name}", harmless.warns))


def harm() -> Iterator[Row]:
    plain, each = partial(segments.mobile_case, None), partial(segments.mobile_case, segments.EACH)
    yield Row("Warned within a week", repeated("mobile", plain, 200, lambda end: end.warned), None)
    in_a_week = repeated("mobile", each, 50, lambda end: end.answered and not end.arm)
    yield Row('With `each`, "none" within a week', in_a_week, None)
    yield Row('With `each`, "none" in the end', repeated("mobile", each, 50, lambda end: not end.arm), None)


def several_arms() -> Iterator[Row]:
    for arms in (3, 50):
        for trial in several.trials(arms):
            yield Row(f"{trial.condition}; {arms} arms", measured(trial.case, trial.method))
    for case in (*several.with_a_period(50), *several.of_very_many()):
        yield Row(case.name, measured(case, AUTO, SLOW_RUNS))


def covariates() -> Iterator[Row]:
    for trial in awkward_users.trials():
        yield Row(trial.name, repeated(trial.name, partial(awkward_users.is_wrong, trial)))


def delays() -> Iterator[Row]:
    for goal, both in windows.at_the_limits():
        for how, delayed in zip(("The first arm converts late", "The second does"), both, strict=True):
            name = f"{goal}: {how}"
            yield Row(name, repeated(name, partial(windows.run, delayed), SLOW_RUNS, _is_wrong))


def cohorts() -> Iterator[Row]:
    for case in revenue.equal_revenues():
        yield Row(case.name, repeated(case.name, partial(revenue.is_fooled, case)))


def tails() -> Iterator[Row]:
    for case, (how, route) in product(rare_rewards.CASES, rare_rewards.ROUTES.items()):
        name = f"{case.name}: {how}"
        yield Row(name, repeated(name, partial(route, case)))
    name = "Time-outs, 1 in 500, on a guardrail"
    yield Row(name, repeated(name, rare_rewards.on_a_guardrail))


def limits() -> Iterator[Row]:
    for buyers, case in hardest.rarer_buyers():
        yield Row(f"Big buyers are 1 in {1 / buyers:,.0f}", measured(case, AUTO, SLOW_RUNS), None)


def canaries() -> Iterator[Row]:
    for name, (bursts, wrong) in canary.CASES.items():
        yield Row(name, repeated(name, partial(canary.ends_in, wrong, bursts)), canary.DELTA)


PARTS: dict[str, Callable[[], Iterator[Row]]] = {
    "defaults": with_defaults,
    "faults": known_faults,
    "steady": steady,
    "ties": ties,
    "untidy": untidy_traffic,
    "guardrails": guardrails,
    "segments": by_segment,
    "harm": harm,
    "several": several_arms,
    "covariates": covariates,
    "delays": delays,
    "cohorts": cohorts,
    "tails": tails,
    "limits": limits,
    "canary": canaries,
}


def lines(runner: Runner, rows: Iterable[Row], failures: list[str]) -> Iterator[list[str]]:
    """One for each row, and then the sum of those that count wrong answers. A row above its delta joins `failures`."""
    all_wrong = all_runs = 0
    for row in rows:
        count, runs = row.count(runner)
        yield _line(row.name, count, runs)
        if row.delta:
            all_wrong, all_runs = all_wrong + count, all_runs + runs
            if exceeds(count, runs, row.delta):
                failures.append(row.name)
    if all_runs:
        yield _line("All wrong answers", all_wrong, all_runs)


def _line(name: str, count: int, runs: int) -> list[str]:
    low, high = binomtest(count, runs).proportion_ci()
    return [name, f"{count:,}", f"{runs:,}", f"{count / runs:.1%}", f"{low:.1%} to {high:.1%}"]


def _named(rows: Iterable[Row], texts: Sequence[str]) -> Iterator[Row]:
    return (row for row in rows if any(text in row.name for text in texts))


def main() -> None:
    parser = report.parser(__doc__, PARTS)
    parser.add_argument("--case", nargs="+", default=[""], help="run only the cases that have such text in their names")
    options = parser.parse_args()
    chosen = {part: rows for part in options.only if (rows := list(_named(PARTS[part](), options.case)))}
    if not chosen:
        parser.error(f"no case of {', '.join(options.only)} has {' or '.join(map(repr, options.case))} in its name")
    failures: list[str] = []
    with report.runner_for(options) as runner:
        for part, rows in chosen.items():
            report.table(part, ["Case", "Count", "Runs", "Rate", "95% interval"], lines(runner, rows, failures))
    if failures:
        sys.exit(f"Above delta: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
