"""Running a policy on made-up rewards, through the same code as the server."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from stoprule.policies.betting.policy import Betting
from stoprule.policies.certificate import Grounds
from stoprule.policies.core.claims import Reason
from stoprule.policies.core.epochs import Epoch, Periods, Plan, Situation, Tally, TrackSums
from stoprule.policies.core.errors import InvalidArgumentError, check_integer, check_number
from stoprule.policies.core.results import Result
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.metrics import Metric
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.design.weeks import by_weeks, can_have_weeks
from stoprule.policies.policy import Policy
from stoprule.policies.published.known_complexity import told_complexity
from stoprule.policies.published.tapes.serial import Serial
from stoprule.policies.published.tapes.sources import MOST_PULLS
from stoprule.policies.registry import POLICIES, create_policy
from stoprule.policies.simulation.covariate_world import CovariateWorld, check_correlation
from stoprule.policies.simulation.distributions import Distribution, World
from stoprule.policies.simulation.instant_source import run_instantly
from stoprule.policies.simulation.outcomes import Simulation
from stoprule.policies.simulation.segment_worlds import SegmentGuess, SegmentWorld, segment_worlds
from stoprule.policies.summaries import with_observed

Means: TypeAlias = Mapping[str, Distribution] | Callable[[int], Mapping[str, Distribution]]

Worlds: TypeAlias = Callable[[int], World]
"""From the number of pulls so far to the arms' true rewards."""

GIVE_UP = 10**15
"""With no budget, a run is inconclusive after this many pulls."""
GIVE_UP_PERIODS = 200
"""Or after this many periods."""
GIVE_UP_ONE_BY_ONE = 10**8
"""The same for a policy that reads each reward. One that asks in bulk goes on as far as pulls can be counted."""
MANY = 10**5
"""Beyond this many pulls, and 100 times those in flight, bulk requests are answered without epochs."""


def simulate(
    means: Means,
    *,
    goal: Goal,
    reward: RewardModel,
    delta: float = 0.05,
    policy: str = "auto",
    runs: int = 100,
    seed: int | None = None,
    max_pulls: int | None = None,
    weights: Mapping[str, float] | None = None,
    delay: int = 0,
    concurrency: int = 1,
    options: Mapping[str, float] | None = None,
    period: timedelta | None = None,
    steady: bool = False,
    daily_traffic: float | None = None,
    metrics: Mapping[str, Metric] | None = None,
    metric_means: Mapping[str, Means] | None = None,
    guardrail: Goal | None = None,
    correlation: float = 0,
    segments: Mapping[str, Sequence[str]] | None = None,
    segment_guesses: Sequence[SegmentGuess] = (),
) -> Simulation:
    """Run an experiment many times.

    `means` gives each arm's true mean or distribution. For drift, pass a function from the number of pulls so far to
    such a mapping; it is read at the middle of each epoch. A reward arrives after `delay` further pulls, and
    `concurrency` callers each hold a pull. `options` sets the policy's constants. With `daily_traffic`,
    the pulls in a day, answers are about whole weeks or another `period`, unless the means are `steady`.
    `metric_means` gives the means of each of `metrics` that has a guardrail.
    With a `correlation`, each pull has a covariate that is so correlated with its main reward.
    `segment_guesses` describes the `segments` that a guardrail with `each` must hold in.
    """
    check_integer("runs", runs, at_least=1)
    check_integer("delay", delay, at_least=0)
    check_integer("concurrency", concurrency, at_least=1)
    if seed is not None:
        check_integer("seed", seed, at_least=0)
    first = means(0) if callable(means) else means
    if not isinstance(first, Mapping):
        raise InvalidArgumentError("means", "must map each arm's name to its mean or distribution")
    design = Design(
        arms=tuple(first),
        goal=goal,
        reward=reward,
        delta=delta,
        policy=policy,
        max_pulls=max_pulls,
        weights=weights,
        options={} if options is None else options,
        period=period,
        steady=steady,
        metrics={} if metrics is None else metrics,
        guardrail=guardrail,
        segments={} if segments is None else segments,
    )
    answers = list(
        results(
            design,
            means,
            runs,
            seed,
            delay + concurrency - 1,
            daily_traffic,
            metric_means=metric_means,
            correlation=correlation,
            segment_guesses=segment_guesses,
        )
    )
    return Simulation(np.array([answer.pulls for answer in answers]), answers)


def results(
    design: Design,
    means: Means,
    runs: int,
    seed: int | None,
    lag: int = 0,
    daily_traffic: float | None = None,
    version: int | None = None,
    metric_means: Mapping[str, Means] | None = None,
    correlation: float = 0,
    segment_guesses: Sequence[SegmentGuess] = (),
) -> Iterator[Result]:
    """Each run's result, as it ends. `lag` more pulls are issued before a reward arrives.

    The policy is of the latest version, unless one is given.
    """
    design = on_traffic(design, daily_traffic, version)
    period = _pulls_a_period(design, daily_traffic)
    steady, world_at, guarded = not callable(means), _worlds(design, means), _guarded_worlds(design, metric_means or {})
    design = told_complexity(design, world_at(0).means) if steady else design
    check_correlation(correlation)
    wholes: dict[str | None, Means] = {None: means}
    wholes.update((metric_means or {}).items())
    segmented = segment_worlds(design, wholes, segment_guesses)
    users = lru_cache(1)(lambda world: CovariateWorld(world, design.goal.sign, correlation)) if correlation else None
    for stream in np.random.SeedSequence(seed).spawn(runs):
        policy = create_policy(design, int(stream.generate_state(1)[0]), version=version, simulated=True)
        yield _run(
            policy,
            world_at,
            guarded,
            np.random.default_rng(stream),
            lag,
            period,
            instant=steady and not lag,
            users=users,
            segmented=segmented,
        )


def on_traffic(design: Design, daily_traffic: float | None, version: int | None = None) -> Design:
    """Traffic that is given by the day is taken to be people's, so it has whole weeks as it would on a server."""
    kind = POLICIES.get(design.policy)
    traits = kind.traits_of(kind.version if version is None else version) if kind else None
    weekly = daily_traffic is not None and traits and traits.keeps_weeks_whole and can_have_weeks(design)
    return by_weeks(design) if weekly else design


def _run(
    policy: Policy,
    world_at: Worlds,
    guarded: Mapping[Track, Worlds],
    rng: np.random.Generator,
    lag: int,
    period: int,
    instant: bool,
    users: Callable[[World], CovariateWorld] | None = None,
    segmented: Sequence[Callable[[int], SegmentWorld]] = (),
) -> Result:
    """With `instant`, rewards are steady and come at once, so a policy that reads tapes can skip the epochs."""
    design = policy.design
    arms, budget = len(design.arms), _budget(policy, period)
    weights = design.shares(design.weights) if design.weights else None
    retired = np.zeros(arms, dtype=bool)
    queue: deque[Plan] = deque()
    totals, planned, folded, epochs = Tally.empty(arms), 0, 0, 0
    while not (verdict := policy.verdict()) and folded < budget:
        skip = isinstance(policy, Serial) and (instant or (policy.bulk and folded > max(MANY, 100 * lag)))
        while not skip and planned < budget and (not queue or planned < folded + queue[0].length + lag):
            pending = sum((plan.shares * plan.length for plan in queue), np.zeros(arms))
            limit = min(budget - planned, period - planned % period)
            if not (plan := policy.plan(Situation(rng, pending, limit, retired, weights))):
                break
            queue.append(plan)
            planned += plan.length
        if queue:
            plan = queue.popleft()
            middle = folded + plan.length // 2
            if users and isinstance(policy, Betting):
                epoch = _play_with_covariates(plan, users(world_at(middle)), policy, rng)
            else:
                epoch = play(plan, world_at(middle), rng)
            if guarded:
                tallies = {track: own(middle).tally(epoch.tally.count, rng) for track, own in guarded.items()}
                epoch = replace(epoch, tracks={track: TrackSums(own, epoch.missing) for track, own in tallies.items()})
            for worlds in segmented:
                for track, own in worlds(middle).tallies(epoch.tally.count, rng).items():
                    if track != MAIN or not users:  # A covariate's rewards are drawn with it.
                        epoch = epoch.with_sums(track, own, epoch.missing)
            totals, folded = totals + epoch.tally, folded + plan.length
            if not folded % period:
                epoch = replace(epoch, closes=Periods())
            elif design.period_is_default and folded == budget < period:  # The average so far is read.
                epoch = replace(epoch, closes=Periods(0))
            policy.fold(epoch)
        elif isinstance(policy, Serial):
            totals += run_instantly(policy, world_at, rng, folded, budget)
            folded = int(totals.count.sum())
            planned = min(budget, folded + lag)
        else:
            break
        epochs += 1
        policy.announce_all(epochs, min(folded + lag, planned), ending=folded >= budget)
    if verdict:
        return Grounds.of(policy, totals, min(folded + lag, planned)).certify(verdict)
    return Grounds.of(policy, totals, planned).abandon(Reason.BUDGET)


def play(plan: Plan, world: World, rng: np.random.Generator) -> Epoch:
    """The epoch that results when every planned pull gets its reward."""
    arms = len(plan.shares)
    missing = np.zeros(arms, dtype=np.int64)
    if plan.order is None:
        return Epoch(plan.shares, world.tally(rng.multinomial(plan.length, plan.shares), rng), missing)
    rewards, counts = np.empty(plan.length), np.bincount(plan.order)
    drawn = [world.rewards(arm, counts[arm], rng) for arm in np.flatnonzero(counts).tolist()]
    rewards[np.argsort(plan.order, kind="stable")] = np.concatenate(drawn)
    return Epoch(plan.shares, Tally.of(arms, plan.order, rewards), missing, pulled=plan.order, rewards=rewards)


def _play_with_covariates(plan: Plan, world: CovariateWorld, policy: Betting, rng: np.random.Generator) -> Epoch:
    observed = world.observe(rng.multinomial(plan.length, plan.shares), rng)
    return with_observed(Epoch.empty(plan.shares), MAIN, observed, policy.evidence.detail(MAIN, observed))


def _worlds(design: Design, means: Means) -> Worlds:
    if callable(means):
        return lambda pulls: World(design, means(pulls))
    steady = World(design, means)
    return lambda _: steady


def _guarded_worlds(design: Design, metric_means: Mapping[str, Means]) -> dict[Track, Worlds]:
    """A metric with no guardrail decides nothing, so it is not drawn."""
    if unknown := metric_means.keys() - design.metrics.keys():
        raise InvalidArgumentError("metric_means", f"{min(unknown)!r} is not one of the metrics")
    worlds = {}
    for track, own in design.guardrails.items():
        if (name := track.metric) is None or track.segment:
            continue
        means = metric_means.get(name, {})
        first = means(0) if callable(means) else means
        if not isinstance(first, Mapping) or first.keys() != set(design.arms):
            raise InvalidArgumentError("metric_means", f"must give {name!r} a mean or distribution for each arm")
        worlds[track] = _worlds(own, means)
    return worlds


def _pulls_a_period(design: Design, daily_traffic: float | None) -> int:
    """With no period, more than any run issues."""
    if design.period is None:
        return 2 * MOST_PULLS
    if daily_traffic is None:
        raise InvalidArgumentError("daily_traffic", "is required with a period")
    check_number("daily_traffic", daily_traffic, at_least=0)
    if (pulls := round(daily_traffic * (design.period / timedelta(days=1)))) < 1:
        raise InvalidArgumentError("daily_traffic", "leaves a period with no pulls")
    return pulls


def _budget(policy: Policy, period: int) -> int:
    budget = policy.design.max_pulls
    if not isinstance(policy, Serial):
        return budget or min(GIVE_UP, GIVE_UP_PERIODS * period)
    return min(budget or (MOST_PULLS if policy.bulk else GIVE_UP_ONE_BY_ONE), MOST_PULLS)
