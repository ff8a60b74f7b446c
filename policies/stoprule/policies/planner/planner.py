"""`plan`: the bounds, the measures and the simulations, put together."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta

import numpy as np

from stoprule.policies.betting.bets.covariate.learned import can_use_covariate
from stoprule.policies.core.names import quoted
from stoprule.policies.core.tracks import MAIN, Segment
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.metrics import Metric
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.planner.bottleneck import slowest_track
from stoprule.policies.planner.forecast import Cost, Forecast
from stoprule.policies.planner.information import information_bound
from stoprule.policies.planner.measures import measures_of, sigma
from stoprule.policies.planner.proposal import Lift, Proposal
from stoprule.policies.segments.warnings import RARE_SHARE
from stoprule.policies.simulation.distributions import Spread
from stoprule.policies.simulation.segment_worlds import SegmentGuess
from stoprule.policies.simulation.simulator import on_traffic, results
from stoprule.policies.wording import claims


def plan(
    means: Mapping[str, float | Spread] | Lift,
    *,
    goal: Goal,
    reward: RewardModel,
    delta: float = Proposal.delta,
    policies: Sequence[str] = Proposal.policies,
    daily_traffic: float | None = None,
    max_pulls: int | None = None,
    runs: int = Proposal.runs,
    seed: int = Proposal.seed,
    period: timedelta | None = None,
    steady: bool = False,
    metrics: Mapping[str, Metric] | None = None,
    guardrail: Goal | None = None,
    metric_means: Mapping[str, Mapping[str, float | Spread]] | None = None,
    correlation: float = 0,
    segments: Mapping[str, Sequence[str]] | None = None,
    segment_guesses: Sequence[SegmentGuess] = (),
) -> Forecast:
    """Say what an experiment will cost, if its arms have these means.

    Each of `policies` is simulated `runs` times, within the budget `max_pulls`. `daily_traffic` is the pulls in a day.
    With it, answers are about whole weeks or another `period`, unless the means are `steady`.
    `metric_means` gives the arms' means on each of `metrics` that has a guardrail.
    `correlation` is that of a covariate with the main reward.
    `segment_guesses` describes the `segments` that a guardrail with `each` must hold in.

    Simulated rewards arrive at once, and the metrics are drawn independently of each other. A `Ratio` is treated as
    `Continuous`: give as its deviation that of numerator - ratio * denominator, divided by the mean denominator.
    """
    return forecast(
        Proposal(
            means=means,
            goal=goal,
            reward=reward,
            delta=delta,
            policies=policies,
            daily_traffic=daily_traffic,
            max_pulls=max_pulls,
            runs=runs,
            seed=seed,
            period=period,
            steady=steady,
            metrics=metrics or {},
            guardrail=guardrail,
            metric_means=metric_means or {},
            correlation=correlation,
            segments=segments or {},
            segment_guesses=segment_guesses,
        )
    )


def forecast(proposal: Proposal) -> Forecast:
    proposal.check_policies()
    design, bound = proposal.design, information_bound(proposal)
    measures, groups = measures_of(proposal)
    notes = [f"The measures take gaps in units of sigma = {sigma(proposal):g}."]
    if proposal.goal.tolerance:
        notes.append("The measures ignore the tolerance, which the papers do not have.")
    if design.wants_several:
        notes.append("The measures are those of finding one arm. The information bound is for the whole answer.")
    if design.control is not None:
        notes.append("The measures take the control's mean as known. The information bound does not.")
    slowest, can_end = slowest_track(proposal) if design.guardrails else (MAIN, math.isfinite(bound.pulls))
    if design.guardrails:
        metric = "the main reward" if slowest.metric is None else f"the metric {quoted(slowest.metric)}"
        metric += f" {claims.where(slowest.segment)}" if slowest.segment else ""
        notes[:0] = [f"The duration is set by {metric}.", "The bound and the measures are about the goal alone."]
    if rare := [claims.where(own) for own, guess in proposal.guarded_segments.items() if guess.share < RARE_SHARE]:
        notes.insert(0, f"A segment with almost no traffic can hold up the answer for good: {claims.listed(rare)}.")
    if proposal.guarded_segments.keys() - {Segment(own.attribute, own.value) for own in proposal.segment_guesses}:
        notes.append("Segments with no guess are taken to be equally large. A smaller one would take longer.")
    if proposal.correlation and can_use_covariate(design):
        notes.append("The bound and the measures are for no covariate, so auto and fixed may need fewer pulls.")
    elif proposal.correlation:
        notes.append("A covariate saves nothing against a threshold, or for SubGaussian rewards.")
    if on_traffic(design, proposal.daily_traffic).period_is_default:
        notes.append("Under auto and fixed, answers come at the ends of whole weeks. With steady means they need not.")
    endless = not can_end and proposal.max_pulls is None
    if endless and proposal.policies:
        notes.append("Nothing was simulated, since no run would end. Give a tolerance or a budget.")
    return Forecast(
        question=claims.question(design),
        means=dict(zip(design.arms, proposal.centres.tolist(), strict=True)),
        bound=bound,
        measures=measures,
        gap_groups=groups,
        costs=() if endless else tuple(_cost(proposal, policy) for policy in dict.fromkeys(proposal.policies)),
        notes=tuple(notes),
        slowest_metric=slowest.metric,
    )


def _cost(proposal: Proposal, policy: str) -> Cost:
    ends = results(
        proposal.design_for(policy),
        proposal.guesses,
        proposal.runs,
        proposal.seed,
        daily_traffic=proposal.daily_traffic,
        metric_means=proposal.metric_means,
        correlation=proposal.correlation,
        segment_guesses=proposal.segment_guesses,
    )
    pulls = np.array([end.pulls if end.complete else math.inf for end in ends], dtype=float)
    finished = np.isfinite(pulls)
    median, p90 = np.quantile(pulls, [0.5, 0.9], method="inverted_cdf").tolist()
    return Cost(policy, proposal.runs, median, p90, proposal.days(median), proposal.days(p90), float(finished.mean()))
