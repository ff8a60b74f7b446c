"""The experiment that someone has in mind, with their guess at its means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import LARGEST, InvalidArgumentError, check_integer, check_number
from stoprule.policies.core.tracks import Segment, Track
from stoprule.policies.design.design import MAX_ARMS, Design
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.metrics import Metric
from stoprule.policies.design.rewards import RewardModel, Tails
from stoprule.policies.published.known_complexity import told_complexity
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.covariate_world import check_correlation
from stoprule.policies.simulation.distributions import Spread, World
from stoprule.policies.simulation.segment_worlds import SegmentGuess, SegmentWorld, checked_guesses, means_by_segment

DEFAULT_POLICIES = ("auto",)
DEFAULT_RUNS = 100


@dataclass(frozen=True)
class Lift:
    """Of `arms` arms, one is better than `baseline` by `lift`, and the others are at it.

    With `relative`, the lift is a fraction of the baseline. `deviation` is that of every arm's rewards.
    """

    baseline: float
    lift: float
    arms: int = 2
    relative: bool = False
    deviation: float | None = None

    def __post_init__(self) -> None:
        check_number("means.baseline", self.baseline)
        check_number("means.lift", self.lift)
        check_integer("means.arms", self.arms, at_least=1, at_most=MAX_ARMS)
        if self.relative and self.baseline <= 0:
            raise InvalidArgumentError("means.baseline", "must be positive for a relative lift")
        if self.deviation is not None:
            check_number("means.deviation", self.deviation, at_least=0)

    def means(self, goal: Goal) -> dict[str, float | Spread]:
        """The last arm has the lift. The first is the control, if the goal has one."""
        step = self.lift * (self.baseline if self.relative else 1) * goal.sign
        control = [goal.control] if goal.control is not None else []
        others = [name for place in range(1, self.arms + 1) if [name := f"arm {place}"] != control]
        means = dict.fromkeys((control + others)[: self.arms], self.baseline)
        means[next(reversed(means))] += step
        return {arm: mean if self.deviation is None else Spread(mean, self.deviation) for arm, mean in means.items()}


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """The arguments of `plan`, checked."""

    means: Mapping[str, float | Spread] | Lift
    goal: Goal
    reward: RewardModel
    delta: float = Design.delta
    policies: Sequence[str] = DEFAULT_POLICIES
    daily_traffic: float | None = None
    max_pulls: int | None = None
    runs: int = DEFAULT_RUNS
    seed: int = 0
    period: timedelta | None = None
    steady: bool = False
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    guardrail: Goal | None = None
    metric_means: Mapping[str, Mapping[str, float | Spread]] = field(default_factory=dict)
    correlation: float = 0
    segments: Mapping[str, Sequence[str]] = field(default_factory=dict)
    segment_guesses: Sequence[SegmentGuess] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.means, Mapping | Lift):
            raise InvalidArgumentError("means", "must be a Lift, or map each arm's name to its mean")
        if not isinstance(self.goal, Goal):
            raise InvalidArgumentError("goal", "must be AboveThreshold, BeatsControl, NoWorseThan or BestArm")
        self._check_guesses()
        self._check_metric_means()
        guarded = self.guarded_segments
        for metric in {track.metric for track in self.design.guardrails if track.segment}:
            SegmentWorld(self.design, metric, self.of_metric(metric).guesses, guarded)  # It refuses impossible means.
        if isinstance(self.policies, str) or not isinstance(self.policies, Sequence):
            raise InvalidArgumentError("policies", f"must be a list of names, not {self.policies!r}")
        if self.daily_traffic is not None:
            check_number("daily_traffic", self.daily_traffic, at_least=1 / LARGEST)
        check_correlation(self.correlation)
        check_integer("runs", self.runs, at_least=1)
        check_integer("seed", self.seed, at_least=0)

    def check_policies(self) -> None:
        """Refuse a policy that this release lacks, or that does not fit the design."""
        for policy in self.policies:
            create_policy(self.design_for(policy))

    def design_for(self, policy: str) -> Design:
        return told_complexity(replace(self.design, policy=policy), self.centres)

    @cached_property
    def guesses(self) -> Mapping[str, float | Spread]:
        return self.means.means(self.goal) if isinstance(self.means, Lift) else self.means

    @cached_property
    def design(self) -> Design:
        arms = tuple(self.guesses)
        return Design(
            arms=arms,
            goal=self.goal,
            reward=self.reward,
            delta=self.delta,
            max_pulls=self.max_pulls,
            period=self.period,
            steady=self.steady,
            metrics=dict(sorted(self.metrics.items())) if isinstance(self.metrics, Mapping) else self.metrics,
            guardrail=self.guardrail,
            segments=self.segments,
        )

    @cached_property
    def centres(self) -> Floats:
        """Each arm's mean."""
        return np.array([guess.mean if isinstance(guess, Spread) else guess for guess in self.guesses.values()], float)

    @cached_property
    def deviations(self) -> Floats:
        """Each arm's standard deviation. Without a Spread, it is the widest that the reward model allows."""
        reward, widest = self.reward, np.zeros(len(self.centres))
        if reward.tails is Tails.SUB_GAUSSIAN:
            widest += reward.sigma
        elif reward.is_bounded:
            widest += np.sqrt((reward.high - self.centres) * (self.centres - reward.low))
        pairs = zip(self.guesses.values(), widest, strict=True)
        return np.array([guess.deviation if isinstance(guess, Spread) else width for guess, width in pairs], float)

    def of_metric(self, name: str | None) -> "Proposal":
        """A further metric's guardrail as a question of its own. The main reward goes by None."""
        if name is None:
            return self
        own, means = self.design.guardrails[Track(name)], self.metric_means[name]
        return Proposal(means={arm: means[arm] for arm in own.arms}, goal=own.goal, reward=own.reward)

    @cached_property
    def guarded_segments(self) -> Mapping[Segment, SegmentGuess]:
        return checked_guesses(self.design, self.segment_guesses)

    def of_track(self, track: Track) -> "Proposal":
        """As `of_metric`, within the track's segment."""
        whole = self.of_metric(track.metric)
        if not track.segment:
            return whole
        own = self.design.guardrails[track]
        means: Any = means_by_segment(self.design, track.metric, whole.guesses, self.guarded_segments)[track.segment][1]
        return Proposal(means=means, goal=own.goal, reward=own.reward)

    def share_of(self, track: Track) -> float:
        return self.guarded_segments[track.segment].share if track.segment else 1

    def days(self, pulls: float) -> float | None:
        return None if self.daily_traffic is None else pulls / self.daily_traffic

    def _check_metric_means(self) -> None:
        if not isinstance(self.metric_means, Mapping) or self.metric_means.keys() - self.metrics.keys():
            raise InvalidArgumentError("metric_means", "must map names of the metrics to their arms' means")
        for name in filter(None, (track.metric for track in self.design.guardrails)):
            means = self.metric_means.get(name)
            if not isinstance(means, Mapping) or means.keys() != self.guesses.keys():
                arms = ", ".join(map(repr, self.design.arms[:10]))
                raise InvalidArgumentError("metric_means", f"must give {name!r} a mean for each of the arms {arms}")
            try:
                self.of_metric(name)
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"metric_means[{name!r}]", error.problem) from None

    def _check_guesses(self) -> None:
        design = self.design
        for arm, guess in self.guesses.items():
            if not isinstance(guess, Real | Spread):
                raise InvalidArgumentError("means", f"that of {arm!r} must be a number or a Spread, not {guess!r}")
            if self.reward.tails is Tails.UNKNOWN and not isinstance(guess, Spread):
                raise InvalidArgumentError("means", f"{arm!r} needs a deviation: the cost of Continuous rests on it")
            if isinstance(guess, Spread):
                check_number("means.deviation", guess.deviation, at_least=1 / LARGEST)
                if self.reward.tails is Tails.SUB_GAUSSIAN and guess.deviation > self.reward.sigma:
                    raise InvalidArgumentError("means.deviation", f"that of {arm!r} is above the rewards' sigma")
        World(design, self.guesses)  # It refuses what the reward model does not allow.
        if self.goal.relative and self.centres.min() <= 0:
            raise InvalidArgumentError("means", "must be positive for a relative goal")
