"""Count wrong answers on the hardest cases. It fails if an error rate is shown to be above delta."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.stats import binomtest

from benchmarks import (
    awkward_users,
    canary,
    defaults,
    faulty_data,
    guarded,
    rare_rewards,
    report,
    segments,
    several,
    untidy,
    waste,
    windows,
)
from benchmarks.cases import Case
from benchmarks.hardest import DELTA, GOALS, rarer_buyers, trials
from benchmarks.running import Method, Runner, Sample, simulated
from stoprule.policies import Goal

RUNS, LIMIT_RUNS = 2_000, 300
MODELS = ("Binary", "Bounded", "SubGaussian", "Continuous")


def exceeds(sample: Sample, delta: float) -> bool:
    """The level is small, so that chance alone fails none of a hundred cells."""
    return bool(binomtest(sample.wrong, len(sample.pulls), delta, alternative="greater").pvalue < 1e-4)


def error_rate(sample: Sample) -> str:
    low, high = binomtest(sample.wrong, len(sample.pulls)).proportion_ci()
    return f"{100 * sample.wrong / len(sample.pulls):.1f} ({100 * low:.1f}-{100 * high:.1f})"


def goal_rows(runner: Runner, goal: str, failures: list[str]) -> Iterator[list[str]]:
    chosen = [trial for trial in trials() if type(trial.case.goal).__name__ == goal]
    for condition in dict.fromkeys(trial.condition for trial in chosen):
        cells = dict.fromkeys(MODELS, "-")
        for trial in (trial for trial in chosen if trial.condition == condition):
            sample, model = runner.measure(trial.case, trial.method, RUNS), type(trial.case.reward).__name__
            cells[model] = error_rate(sample)
            if exceeds(sample, DELTA):
                failures.append(f"{goal}, {model}, {condition}")
        yield [condition, *cells.values()]


def limit_rows(runner: Runner) -> Iterator[list[str]]:
    for buyers, case in rarer_buyers():
        sample = runner.measure(case, simulated("auto"), LIMIT_RUNS)
        yield [f"1 in {1 / buyers:,.0f}", f"{len(sample.pulls):,}", error_rate(sample)]


def judged(name: str, wrong: Sequence[bool], failures: list[str]) -> str:
    """The error rate of runs that have judged themselves."""
    sample = Sample(np.zeros(len(wrong)), sum(wrong), 0)
    failures += [name] * exceeds(sample, DELTA)
    return error_rate(sample)


def untidy_traffic(runner: Runner, failures: list[str]) -> None:
    def cell(route: Callable[..., bool], goal: type[Goal], fault: untidy.Fault) -> str:
        name = f"{route.__name__}, {goal.__name__}, {fault.name}"
        return judged(name, runner.repeat(name, partial(route, goal, fault), RUNS), failures)

    headers = ["Fault", *(goal.__name__ for goal in GOALS)]
    for title, route in {"The state machine": untidy.through_the_machine, "analyze": untidy.through_analyze}.items():
        rows = ([fault.name, *(cell(route, goal, fault) for goal in GOALS)] for fault in untidy.FAULTS)
        report.table(f"{title}, on untidy traffic", headers, rows)


def with_defaults(runner: Runner, failures: list[str]) -> None:
    def cell(goal: str, place: int) -> str:
        name = f"{goal}: {defaults.TRAFFIC[place].name}"
        return judged(name, runner.repeat(name, partial(defaults.is_wrong, goal, place), RUNS), failures)

    rows = (
        [traffic.name, *(cell(goal, place) for goal in defaults.GOALS)]
        for place, traffic in enumerate(defaults.TRAFFIC)
    )
    report.table("With only the required settings", ["Traffic", *defaults.GOALS], rows)


def known_faults(runner: Runner, failures: list[str]) -> None:
    def row(name: str, is_true: bool) -> list[str]:
        certified = runner.repeat(name, partial(faulty_data.certifies, name), LIMIT_RUNS)
        return [name, "yes" if is_true else "no", judged(name, certified, [] if is_true else failures)]

    rows = (row(name, is_true) for name, (_, _, is_true) in faulty_data.CASES.items())
    report.table("Rewards that come late or twice, and users with two ids", ["Case", "True", "Certified"], rows)


def guardrails(runner: Runner, failures: list[str]) -> None:
    runs = {case.name: partial(guarded.run_policy, "auto", case) for case in guarded.at_the_limits()}
    runs["Arms are added when it looks poor | up to 8 | 0"] = guarded.add_arms_when_it_looks_poor
    rows = (
        [name, judged(name, [end.wrong for end in runner.repeat(name, run, RUNS)], failures)]
        for name, run in runs.items()
    )
    report.table("Guardrails and added arms", ["Case", "Candidates", "Guardrails", "Wrong"], rows)


def covariates(runner: Runner, failures: list[str]) -> None:
    rows = (
        [
            trial.name,
            judged(trial.name, runner.repeat(trial.name, partial(awkward_users.is_wrong, trial), RUNS), failures),
        ]
        for trial in awkward_users.trials()
    )
    report.table("Covariates and ratios", ["Case", "Wrong"], rows)


def delays(runner: Runner, failures: list[str]) -> None:
    def cell(name: str, delayed: windows.Delayed) -> str:
        return judged(
            name, [end.wrong for end in runner.repeat(name, partial(windows.run, delayed), LIMIT_RUNS)], failures
        )

    late = ("The first arm converts late", "The second does")
    rows = (
        [name, *(cell(f"{name}: {how}", delayed) for how, delayed in zip(late, both, strict=True))]
        for name, both in windows.at_the_limits()
    )
    report.table("Conversion delays that differ by arm", ["Goal", *late], rows)


def cohorts(runner: Runner, failures: list[str]) -> None:
    rows = (
        [case.name, judged(case.name, runner.repeat(case.name, partial(waste.is_fooled, case), RUNS), failures)]
        for case in waste.equal_revenues()
    )
    report.table("Continuous, in 20 even cohorts of 10,000", ["Revenue with equal means", "Wrong"], rows)


def tails(runner: Runner, failures: list[str]) -> None:
    def cell(name: str, run: Callable[[np.random.Generator], bool]) -> str:
        return judged(name, runner.repeat(name, run, RUNS), failures)

    routes = rare_rewards.ROUTES
    rows = [
        [case.name, *(cell(f"{case.name}: {how}", partial(route, case)) for how, route in routes.items())]
        for case in rare_rewards.CASES
    ]
    name = "Time-outs, 1 in 500, on a guardrail"
    rows.append([name, cell(name, rare_rewards.on_a_guardrail), "-", "-"])
    report.table("Continuous, with rare large rewards", ["Case", *routes], rows)


def canaries(runner: Runner, failures: list[str]) -> None:
    rows = []
    for name, (bursts, wrong) in canary.CASES.items():
        ends = runner.repeat(name, partial(canary.gate, bursts), RUNS)
        sample = Sample(np.array([end.minutes for end in ends]), sum(end.outcome is wrong for end in ends), 0)
        failures += [name] * exceeds(sample, canary.DELTA)
        rows.append([name, error_rate(sample), f"{np.median(sample.pulls):.1f}", f"{sample.pulls.max():.1f}"])
    report.table(f"A canary, at a delta of {canary.DELTA:.0%}", ["Case", "Wrong", "Median minutes", "Most"], rows)


def by_segment(runner: Runner, failures: list[str]) -> None:
    def rate(ends: Sequence[bool]) -> Sample:
        return Sample(np.zeros(len(ends)), sum(ends), 0)

    def rows(cells: Sequence[tuple[str, Callable[[np.random.Generator], bool]]]) -> Iterator[list[str]]:
        for place, (name, run) in enumerate(cells):
            if exceeds(sample := rate(runner.repeat(f"{place} {name}", run, RUNS)), DELTA):
                failures.append(f"Segments, {name}")
            yield [name, error_rate(sample)]

    def mobile_rows() -> Iterator[list[str]]:
        plain = runner.repeat("mobile", partial(segments.mobile_case, None), RUNS // 10)
        yield ["`segment_harmed` by the end of the first week", error_rate(rate([end.warned for end in plain]))]
        each = runner.repeat("mobile", partial(segments.mobile_case, segments.EACH), RUNS // 40)
        yield ['With `each`, "none" by then', error_rate(rate([end.answered and not end.arm for end in each]))]
        yield ['With `each`, "none" in the end', error_rate(rate([not end.arm for end in each]))]

    report.table("Harm to a segment", ["What came", "Runs"], mobile_rows())
    report.table("No harm", ["Case", "Warned"], rows([(own.name, own.warns) for own in segments.HARMLESS]))
    report.table(
        "A guardrail with `each`", ["Segment", "Wrong"], rows([(own.name, own.is_wrong) for own in segments.GUARDED])
    )


def several_arms(runner: Runner, failures: list[str]) -> None:
    def cell(case: Case, method: Method, runs: int = RUNS) -> str:
        sample = runner.measure(case, method, runs)
        failures.extend([f"{case.name}, of {len(case.means)} arms"] * exceeds(sample, DELTA))
        return error_rate(sample)

    pairs = zip(several.trials(3), several.trials(50), strict=True)
    rows = ([pair[0].condition, *(cell(trial.case, trial.method) for trial in pair)] for pair in pairs)
    report.table("Several arms", ["Case", "3 arms", "50 arms"], rows)
    further = (*several.with_a_period(50), *several.of_very_many())
    rows = ([case.name, cell(case, simulated("auto"), LIMIT_RUNS)] for case in further)
    report.table("Several arms, with a period or of very many", ["Case", "Wrong"], rows)


PARTS = {
    "defaults": with_defaults,
    "faults": known_faults,
    "untidy": untidy_traffic,
    "guardrails": guardrails,
    "segments": by_segment,
    "covariates": covariates,
    "delays": delays,
    "cohorts": cohorts,
    "tails": tails,
    "canary": canaries,
    "several": several_arms,
}


def main() -> None:
    options = report.parser(__doc__, [*(goal.__name__ for goal in GOALS), "limits", *PARTS]).parse_args()
    failures: list[str] = []
    with report.runner_for(options) as runner:
        print(f"Wrong answers in percent, with 95% intervals. Delta is {DELTA:.0%}; {runner.runs(RUNS):,} runs a cell.")
        for part in options.only:
            if part == "limits":
                report.table("Continuous, with ever rarer buyers", ["Big buyers", "Runs", "Wrong"], limit_rows(runner))
            elif part in PARTS:
                PARTS[part](runner, failures)
            else:
                report.table(part, ["Condition", *MODELS], goal_rows(runner, part, failures))
    if failures:
        sys.exit(f"Above delta: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
