"""`stoprule plan`."""

import math
from typing import Annotated, Any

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
from stoprule.policies.planner.forecast import Forecast
from stoprule.policies.planner.planner import forecast
from stoprule.policies.planner.proposal import Lift, Proposal
from stoprule.policies.simulation.distributions import Spread

MOST_ROWS = 20
"""Of arms, or of H(j). `--json` has them all."""


def _guess(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Your guess: --means, or --baseline and --lift")


@with_flags
def plan(
    means: Annotated[str | None, _guess("Each arm's mean.", "ARM=MEAN,...")] = None,
    baseline: Annotated[float | None, _guess("The mean of all arms but one.")] = None,
    lift: Annotated[float | None, _guess("How much better that one is; a fraction with --relative.")] = None,
    arms: Annotated[int | None, _guess("With --baseline: how many arms, a control included. 2 if not given.")] = None,
    deviation: Annotated[float | None, _guess("The rewards' standard deviation. Continuous ones need it.")] = None,
    *,
    design: flags.DesignFlags,
    metric_means: MetricMeans = None,
    metric_deviation: MetricDeviations = None,
    segment_shares: SegmentShares = None,
    segment_means: SegmentMeans = None,
    correlation: Correlation = 0,
    daily_traffic: Annotated[float | None, Option(help="The pulls in a day.")] = None,
    max_pulls: Annotated[int | None, Option(help="The budget, to get the chance of finishing within it.")] = None,
    policy: Annotated[
        list[str] | None, Option(help="A policy to simulate; repeat for more.", show_default="auto")
    ] = None,
    runs: Annotated[int, Option(min=0, help="Simulated runs of each policy. 0 gives only the bounds.")] = Proposal.runs,
    seed: Annotated[int, Option(help="The seed of the simulations.")] = Proposal.seed,
    json: Json = False,
) -> None:
    """Say what an experiment will cost, from a guess at its means. It needs no server.

    \b
    Examples:
      stoprule plan --means a=0.5,b=0.45,c=0.43 --policy auto --policy fixed
      stoprule plan --control old --baseline 0.05 --lift 0.1 --relative \\
        --daily-traffic 4000 --max-pulls 100000
      stoprule plan --means a=180,b=210 --deviation 90 --reward continuous \\
        --threshold 200 --minimize
    """
    if policy and not runs:
        raise InvalidArgumentError("--policy", "does not go with --runs 0")
    proposal = Proposal(
        means=_means(means, baseline, lift, arms, deviation, design.relative),
        **design.settings(),
        metric_means=metric_guesses(metric_means, metric_deviation),
        segment_guesses=segment_guesses(segment_shares, segment_means, design.metrics or ()),
        correlation=correlation,
        policies=policy or (Proposal.policies if runs else ()),
        daily_traffic=daily_traffic,
        max_pulls=max_pulls,
        runs=runs or 1,
        seed=seed,
    )
    if json:
        print_json(forecast(proposal))
    else:
        _show(forecast(proposal), proposal, Printer())


def _means(
    means: str | None,
    baseline: float | None,
    lift: float | None,
    arms: int | None,
    deviation: float | None,
    relative: bool,
) -> dict[str, float | Spread] | Lift:
    if means is None and baseline is not None and lift is not None:
        return Lift(baseline, lift, Lift.arms if arms is None else arms, relative, deviation)
    if means is None or (baseline, lift, arms) != (None, None, None):
        raise InvalidArgumentError("--means", "give either --means, or --baseline and --lift (and perhaps --arms)")
    return guesses(flags.numbers_by_arm("--means", means), deviation)


def _show(forecast: Forecast, proposal: Proposal, out: Printer) -> None:
    out.line(f"{forecast.question} (delta {proposal.delta:g})", "bold")
    _show_costs(forecast, proposal, out)
    bound = forecast.bound
    days = "" if bound.days is None or math.isinf(bound.days) else f", or {_figure(bound.days)} days"
    out.line()
    out.line(
        f"Information bound: {_figure(bound.pulls)} pulls{days} (T* = {_figure(bound.characteristic_time)})", "bold"
    )
    out.line(
        f"No valid policy {'without a covariate ' * bool(proposal.correlation)}needs fewer on average. {bound.note}"
    )
    arms = [
        (arm, f"{mean:.6g}", f"{bound.shares[arm]:.1%}" if bound.shares else "-")
        for arm, mean in forecast.means.items()
    ]
    out.table(["Arm", "Mean", "Optimal share"], _first(arms), numbers=[1, 2])
    out.line()
    out.line("The papers' measures", "bold")
    rows = [(m.name + " *" * m.up_to_constant, _figure(m.value), m.note) for m in forecast.measures]
    out.table(["Measure", "Value", ""], _first(rows[:-3]) + rows[-3:], numbers=[1])
    out.line("* Holds only up to a constant factor: it compares instances, and predicts no count.", "dim")
    if forecast.gap_groups:
        out.line()
        groups = [(f"G({group.k})", f"{len(group.arms):,}", f"{group.share:.1%}") for group in forecast.gap_groups]
        out.table(["Gap group", "Arms", "Part of H"], groups, numbers=[1, 2])
    out.line()
    for note in forecast.notes:
        out.line(note, "dim")


def _show_costs(forecast: Forecast, proposal: Proposal, out: Printer) -> None:
    if not forecast.costs:
        return
    columns = {"Median pulls": "median_pulls", "90% pulls": "p90_pulls"}
    if proposal.daily_traffic:
        columns |= {"Median days": "median_days", "90% days": "p90_days"}
    beyond = "over budget" if proposal.max_pulls else "no answer"
    rows = [
        [cost.policy, *(_figure(getattr(cost, name), beyond) for name in columns.values()), f"{cost.finish_chance:.0%}"]
        for cost in forecast.costs
    ]
    budget = f", with a budget of {proposal.max_pulls:,} pulls" if proposal.max_pulls else ""
    out.line()
    out.line(f"Simulated cost, from {proposal.runs:,} runs{budget}", "bold")
    out.table(["Policy", *columns, "Finished"], rows, numbers=range(1, 6))


def _first(rows: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    return rows if len(rows) <= MOST_ROWS else [*rows[:MOST_ROWS], (f"and {len(rows) - MOST_ROWS:,} more", "", "")]


def _figure(value: float | None, infinite: str = "infinite") -> str:
    if value is None:
        return "-"
    if math.isinf(value):
        return infinite
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"
