"""`stoprule simulate`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from rich.console import Console
from rich.progress import track
from typer import Option

from stoprule.cli.options import design_options as flags
from stoprule.cli.options.flag_groups import with_flags
from stoprule.cli.options.guess_options import (
    Correlation,
    MetricDeviations,
    MetricMeans,
    SegmentMeans,
    SegmentShares,
    guesses,
    metric_guesses,
    segment_guesses,
)
from stoprule.cli.output.printer import Json, Printer, print_json
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.design.truth import is_wrong_result
from stoprule.policies.planner.bottleneck import slowest_track
from stoprule.policies.planner.information import information_bound
from stoprule.policies.planner.proposal import Proposal
from stoprule.policies.simulation.simulator import results
from stoprule.views import answers

COMPARED = ("auto", "fixed")


@dataclass(frozen=True)
class Performance:
    """What one policy did. A run that the budget cut off counts with the pulls that it used."""

    policy: str
    mean_pulls: float
    standard_error: float | None
    median_pulls: float
    p90_pulls: float
    wrong: int
    inconclusive: int
    """The runs with no whole answer."""
    none: int
    arms: Mapping[str, int]
    """How many runs certified each arm, the commonest first."""


@dataclass(frozen=True)
class Comparison:
    question: str
    delta: float
    runs: int
    information_bound: float
    """NaN with guardrails or a covariate, for which none is known."""
    policies: Sequence[Performance]


@with_flags
def simulate(
    means: Annotated[str, Option(help="Each arm's true mean.", metavar="ARM=MEAN,...")],
    deviation: Annotated[float | None, Option(help="The rewards' standard deviation. Continuous ones need it.")] = None,
    *,
    design: flags.DesignFlags,
    metric_means: MetricMeans = None,
    metric_deviation: MetricDeviations = None,
    segment_shares: SegmentShares = None,
    segment_means: SegmentMeans = None,
    correlation: Correlation = 0,
    policy: Annotated[
        list[str] | None, Option(help="A policy to compare; repeat for more.", show_default=" and ".join(COMPARED))
    ] = None,
    runs: Annotated[int, Option(help="Runs of each policy.")] = Proposal.runs,
    max_pulls: Annotated[int | None, Option(help="The budget of a run.")] = None,
    delay: Annotated[int, Option(min=0, help="The further pulls that are issued before a reward arrives.")] = 0,
    daily_traffic: Annotated[float | None, Option(help="The pulls in a day. It goes with --period.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same output.")] = Proposal.seed,
    json: Json = False,
) -> None:
    """Compare the pulls and the wrong answers of policies, on your own means. It needs no server.

    \b
    Examples:
      stoprule simulate --means a=0.5,b=0.45,c=0.43,d=0.4 --delta 0.1
      stoprule simulate --means old=0.05,new=0.06,bold=0.048 --control old \\
        --tolerance 0.005 --delay 2000 --runs 200
      stoprule simulate --means a=0.8,b=0.5 --reward subgaussian:1 \\
        --threshold 0.6 --policy auto --policy hdoc --json
    """
    proposal = Proposal(
        means=guesses(flags.numbers_by_arm("--means", means), deviation),
        **design.settings(),
        metric_means=metric_guesses(metric_means, metric_deviation),
        segment_guesses=segment_guesses(segment_shares, segment_means, design.metrics or ()),
        correlation=correlation,
        policies=tuple(dict.fromkeys(policy or COMPARED)),
        max_pulls=max_pulls,
        runs=runs,
        seed=seed,
        daily_traffic=daily_traffic,
    )
    proposal.check_policies()
    bound, guarded = information_bound(proposal).pulls, bool(proposal.design.guardrails)
    if max_pulls is None and not (slowest_track(proposal)[1] if guarded else math.isfinite(bound)):
        raise InvalidArgumentError("--means", "lie on the edge between two answers; give --max-pulls or more tolerance")
    performances = [_perform(proposal, name, delay) for name in proposal.policies]
    comparison = Comparison(
        answers.question(proposal.design),
        proposal.delta,
        runs,
        math.nan if guarded or correlation else bound,
        performances,
    )
    if json:
        print_json(comparison)
    else:
        _show(comparison, Printer())


def _perform(proposal: Proposal, policy: str, delay: int) -> Performance:
    design, console = replace(proposal.design, policy=policy), Console(stderr=True)
    runs = results(
        design,
        proposal.guesses,
        proposal.runs,
        proposal.seed,
        delay,
        proposal.daily_traffic,
        metric_means=proposal.metric_means,
        correlation=proposal.correlation,
        segment_guesses=proposal.segment_guesses,
    )
    truth = {asked.track: proposal.of_track(asked.track).centres for asked in design.questions}
    ends: list[Result] = list(
        track(runs, policy, proposal.runs, console=console, transient=True, disable=not console.is_interactive)
    )
    pulls = np.array([end.pulls for end in ends], dtype=float)
    return Performance(
        policy=policy,
        mean_pulls=float(pulls.mean()),
        standard_error=float(pulls.std(ddof=1)) / math.sqrt(len(pulls)) if len(pulls) > 1 else None,
        median_pulls=float(np.median(pulls)),
        p90_pulls=float(np.quantile(pulls, 0.9)),
        wrong=sum(is_wrong_result(design, truth, end) for end in ends),
        inconclusive=sum(not end.complete for end in ends),
        none=sum(end.outcome is Outcome.NONE for end in ends),
        arms=dict(Counter(arm for end in ends for arm in end.arms).most_common()),
    )


def _show(comparison: Comparison, out: Printer) -> None:
    out.line(f"{comparison.question} (delta {comparison.delta:g}, {comparison.runs:,} runs)", "bold")
    out.line()
    headers = ["Policy", "Mean pulls", "Median", "90% within", "Wrong", "Answers"]
    out.table(headers, [_row(performance) for performance in comparison.policies], numbers=range(1, 5))
    out.line()
    if math.isfinite(bound := comparison.information_bound):
        out.line(f"Information bound: {bound:,.0f} pulls. `stoprule plan` explains it.", "dim")
    if any(performance.inconclusive for performance in comparison.policies):
        out.line("An inconclusive run counts with the pulls that it used, so an answer would take more.", "dim")


def _row(performance: Performance) -> list[str]:
    error = "" if performance.standard_error is None else f" ± {performance.standard_error:,.0f}"
    answers = [f"{quoted(arm)} {times:,}" for arm, times in performance.arms.items()]
    answers[3:] = ["other arms"] * (len(answers) > 3)
    answers += [f"{name} {times:,}" for name in ("none", "inconclusive") if (times := getattr(performance, name))]
    return [
        performance.policy,
        f"{performance.mean_pulls:,.0f}{error}",
        f"{performance.median_pulls:,.0f}",
        f"{performance.p90_pulls:,.0f}",
        f"{performance.wrong:,}",
        ", ".join(answers),
    ]
