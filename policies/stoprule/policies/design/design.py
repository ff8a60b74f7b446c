"""The statistical settings of an experiment: all that a policy is told."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.errors import InvalidArgumentError, check_integer, check_number, check_text
from stoprule.policies.core.tracks import MAIN, Segment, Track
from stoprule.policies.design.goals import AboveThreshold, Contest, Goal
from stoprule.policies.design.metrics import MAX_METRICS, Metric, Missing, check_guardrail, check_model
from stoprule.policies.design.rewards import RewardModel, Tails
from stoprule.policies.design.segments import Segmentation, checked_segments

MAX_ARMS = 20_000
MAX_NAME = 256
SMALLEST_DELTA = 1e-100
LONGEST = timedelta(days=3_650)
MOST_ARMS_SIDE_BY_SIDE = {Contest.BAR: 1_000, Contest.FIELD: 50}
"""With a period or a guardrail, each arm has more state, and the best arm has a test for each pair."""
MOST_FOR_THE_TOP = 100_000
"""The limit on `count` times the arms for the top k, whose state grows with that product."""
LEAST_OF_EVEN = 0.02
MOST_FIGURES = 10_000
"""Segments times arms times metrics. Each is stored with every fold, and shown in every status."""
MOST_GUARDED_SEGMENTS, MOST_GUARDED_TESTS = 40, 1_000
"""A guardrail has evidence of its own in each segment. The second limit is on those segments times the arms."""


class DefaultPeriod(timedelta):
    """A period that the user did not set. It refuses no call, and its average may be read before it has ended."""


WEEK_BY_DEFAULT = DefaultPeriod(days=7)


class OnMismatch(StrEnum):
    """What becomes of an answer that a known fault in the data could reverse."""

    INCONCLUSIVE = "inconclusive"
    WARN = "warn"


class Question(NamedTuple):
    """The goal or a guardrail, as a design that asks it of one track and nothing else."""

    track: Track
    design: "Design"


@dataclass(frozen=True, kw_only=True)
class Design:
    """What is asked, of which arms, and how surely. It never changes."""

    arms: tuple[str, ...]
    goal: Goal
    reward: RewardModel
    delta: float = 0.05
    policy: str = "auto"
    max_pulls: int | None = None
    weights: Mapping[str, float] | None = None
    """The first split of the `fixed` policy, which is even without it."""
    missing: Missing | None = None
    """What a pull whose reward never came counts as."""
    options: Mapping[str, float] = field(default_factory=dict)
    """Constants of the policy, by name."""
    period: timedelta | None = None
    """Answers come only at the end of whole periods, counted from the first pull, and are about their average."""
    steady: bool = False
    """An answer may come at any moment, and assumes steady means. Otherwise one on people is about whole weeks."""
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    guardrail: Goal | None = None
    """A guardrail on the main reward itself, as in "the best arm, if it beats the control"."""
    on_mismatch: OnMismatch | str | None = None
    """By default "inconclusive"."""
    max_arms: int | None = None
    """Against a bar: room for this many arms in all, so that more can be added later."""
    reward_name: str | None = None
    """What the page and the claim call the main reward, such as "purchase"."""
    segments: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The attributes that a pull may carry, each with its values. Any other value, or none, counts as "other"."""

    def __post_init__(self) -> None:
        _check_arms(self.arms)
        check_model(self.reward)
        self._check_goal()
        if self.max_arms is not None:
            self._check_room()
        check_number("delta", self.delta)
        if not SMALLEST_DELTA <= self.delta < 1:
            raise InvalidArgumentError("delta", f"must be between 0 and 1, exclusive, not {self.delta!r}")
        check_text("policy", self.policy, longest=MAX_NAME)
        if self.max_pulls is not None:
            check_integer("max_pulls", self.max_pulls, at_least=1)
        if self.weights is not None:
            self.shares(self.weights)
        self._check_missing()
        if self.on_mismatch not in (None, *OnMismatch):
            raise InvalidArgumentError("on_mismatch", f'must be "inconclusive" or "warn", not {self.on_mismatch!r}')
        if self.steady not in (True, False):
            raise InvalidArgumentError("steady", f"must be True or False, not {self.steady!r}")
        if self.period is not None:
            if self.steady:
                raise InvalidArgumentError("steady", "does not go with a period, which allows for means that move")
            check_span("period", self.period)
            self._check_size("period")
        object.__setattr__(self, "segments", checked_segments(self.segments))
        self._check_metrics()
        self._check_count()
        self._check_segments()
        if self.reward_name is not None:
            check_text("reward_name", self.reward_name, longest=MAX_NAME)
            if self.reward_name in self.metrics:
                raise InvalidArgumentError("reward_name", f"{self.reward_name!r} is the name of a further metric")
        if not isinstance(self.options, Mapping):
            raise InvalidArgumentError("options", "must map each option's name to a number")
        for name, value in self.options.items():
            check_text("options", name, longest=MAX_NAME)
            check_number(f"options.{name}", value)

    @property
    def heeds_faults(self) -> bool:
        """Whether a known fault in the data withholds an answer that it could reverse."""
        return self.on_mismatch != OnMismatch.WARN

    @property
    def control(self) -> int | None:
        """The position of the control arm, if the goal has one."""
        return None if self.goal.control is None else self.arms.index(self.goal.control)

    @property
    def contenders(self) -> int:
        """How many arms can be named. Vacant places count, since each has its level from the start."""
        return (self.max_arms or len(self.arms)) - (self.goal.control is not None)

    @property
    def count(self) -> int:
        """The most arms that the answer names."""
        return self.contenders if self.goal.count == "all" else self.goal.count

    @property
    def wants_several(self) -> bool:
        return self.goal.count != 1

    @property
    def announces(self) -> bool:
        """Whether arms are certified one by one, while the experiment goes on."""
        return self.wants_several and self.goal.contest is Contest.BAR

    @property
    def period_is_default(self) -> bool:
        return isinstance(self.period, DefaultPeriod)

    def delta_after(self, restarts: int) -> float:
        """That of fresh evidence."""
        return max(self.delta * 0.5**restarts, SMALLEST_DELTA)

    def with_places(self, added: Sequence[str] = ()) -> Self:
        """The design that a policy runs on: its arms, those added since, and a vacant place for each still to come."""
        if self.max_arms is None:
            return self
        arms = (*self.arms, *added)
        places = (*arms, *map(_vacancy, range(len(arms), self.max_arms)))
        return replace(self, arms=places, weights=self.weights and with_average(self.weights, added))

    @cached_property
    def vacant(self) -> Bools:
        """The places that wait for an arm. They take their part of delta, and no claim covers them."""
        if self.max_arms is None:
            return np.zeros(len(self.arms), dtype=bool)
        return np.array([arm == _vacancy(place) for place, arm in enumerate(self.arms)])

    @cached_property
    def named_arms(self) -> tuple[str, ...]:
        """The arms without the vacant places, which come last."""
        return self.arms[: len(self.arms) - int(self.vacant.sum())]

    @cached_property
    def candidates(self) -> Bools:
        """The arms that can be the answer."""
        return np.asarray((np.arange(len(self.arms)) != self.control) & ~self.vacant)

    @property
    def conditions_on_counts(self) -> bool:
        """Whether bets on it are made given each arm's count, so that no reward may have a say in those."""
        return not self.reward.is_bounded and self.goal.threshold is None

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        """The goal, and then each guardrail."""
        goal = Question(MAIN, self.alone(None, self.goal) if self.guardrails else self)
        return goal, *(Question(track, own) for track, own in self.guardrails.items())

    @cached_property
    def guardrails(self) -> Mapping[Track, "Design"]:
        """Each guardrail as a design of its own: on all the pulls, and with `each` in every declared segment too."""
        guardrails = {}
        for name, goal in self._bars.items():
            own = guardrails[Track(name)] = self.alone(name, goal if goal.each is None else replace(goal, each=None))
            for value in self.segments.get(goal.each or "", ()):
                guardrails[Track(name, Segment(goal.each or "", value))] = own
        return guardrails

    @property
    def _bars(self) -> dict[str | None, Goal]:
        goals = {None: self.guardrail} | {name: metric.guardrail for name, metric in self.metrics.items()}
        return {name: goal for name, goal in goals.items() if goal}

    @cached_property
    def guarded_attributes(self) -> frozenset[str]:
        return frozenset(goal.each for goal in self._bars.values() if goal.each)

    @cached_property
    def segmentation(self) -> Segmentation:
        return Segmentation(self.segments)

    def reward_of(self, metric: str | None) -> RewardModel:
        return self.reward if metric is None else self.metrics[metric].reward

    @cached_property
    def shared_control(self) -> int | None:
        """The position of the control of the goal or of any guardrail. They all have the same."""
        return next((own.control for own in (self, *self.guardrails.values()) if own.control is not None), None)

    def missing_of(self, metric: str | None) -> Missing | None:
        """What a missing value of a metric counts as. A further Ratio has none, unless its terms' are left out."""
        if metric is None:
            return self.missing
        own = self.metrics[metric]
        if own.reward.terms:
            terms = (self.metrics.get(term, own).missing for term in own.reward.terms)
            return "discard" if "discard" in (self.missing if rule is None else rule for rule in terms) else None
        return self.missing if own.missing is None else own.missing

    def alone(self, metric: str | None, goal: Goal) -> "Design":
        """The design that asks `goal` of one metric, or with None of the main reward, and nothing else."""
        own = Metric(self.reward) if metric is None else self.metrics[metric]
        try:
            return Design(
                arms=self.arms,
                goal=goal,
                reward=own.reward,
                delta=self.delta,
                policy=self.policy,
                max_pulls=self.max_pulls,
                missing=self.missing_of(metric),
                period=self.period,
                max_arms=self.max_arms,
            )
        except InvalidArgumentError as error:
            raise InvalidArgumentError(
                _field(metric, error.field.replace("goal", "guardrail")), error.problem
            ) from None

    @property
    def least_share(self) -> float:
        """With a period, an average needs at least this share of every arm throughout."""
        return LEAST_OF_EVEN / len(self.arms)

    def shares(self, weights: Mapping[str, float], retired: Sequence[int] = ()) -> Floats:
        """Users' weights, in arm order and scaled to add up to 1."""
        if not isinstance(weights, Mapping):
            raise InvalidArgumentError("weights", "must map each arm's name to its weight")
        if unknown := weights.keys() - set(self.named_arms):
            raise InvalidArgumentError("weights", f"{min(unknown, key=str)!r} is not an arm")
        for arm in self.named_arms:
            if arm not in weights:
                raise InvalidArgumentError("weights", f"arm {arm!r} has no weight")
            check_number("weights", weights[arm], at_least=0)
        shares = np.array([weights.get(arm, 0) for arm in self.arms], dtype=float)
        if not shares.any():
            raise InvalidArgumentError("weights", "must not all be 0")
        self.check_shares("weights", shares / shares.sum(), retired)
        return np.asarray(shares / shares.sum())

    def check_shares(self, field: str, shares: Floats, retired: Sequence[int] = ()) -> None:
        """Refuse a split that would leave an arm's average over a period unknown."""
        if not self.period or self.period_is_default:
            return
        shares = np.where(np.isin(np.arange(len(shares)), retired) | self.vacant, np.inf, shares)
        if shares.min() < self.least_share * (1 - 1e-9):
            arm = self.arms[int(shares.argmin())]
            problem = f"with a period every arm needs at least {100 * self.least_share:.3g}% of the traffic throughout"
            raise InvalidArgumentError(field, f"{problem}, and {arm!r} has {100 * shares.min():.3g}%")

    def is_wrong(self, means: Floats, answer: str | None) -> bool:
        """Whether these true means make the claim false that comes with this arm, or with None for "none"."""
        return self.goal.is_wrong(self.arms, means, None if answer is None else self.arms.index(answer))

    def _check_goal(self) -> None:
        goal, reward = self.goal, self.reward
        if not isinstance(goal, Goal):
            raise InvalidArgumentError("goal", "must be an AboveThreshold, BeatsControl, NoWorseThan or BestArm object")
        goal.check(self.arms, reward)
        if goal.each is not None:
            raise InvalidArgumentError("goal.each", "goes only on a guardrail, since the goal is about all the pulls")

    def _check_count(self) -> None:
        if not self.wants_several:
            return
        is_top = self.goal.contest is Contest.FIELD
        most = max(1, min(self.contenders - 1, MOST_FOR_THE_TOP // self.contenders)) if is_top else self.contenders
        if self.count > most:
            raise InvalidArgumentError("goal.count", f"is {self.count:,}, and these arms allow at most {most:,}")
        for track in self.guardrails if is_top else ():
            raise InvalidArgumentError(_field(track.metric, "guardrail"), "does not go with a count on BestArm")

    def _check_size(self, field: str) -> None:
        if (self.max_arms or len(self.arms)) > (most := MOST_ARMS_SIDE_BY_SIDE[self.goal.contest]):
            raise InvalidArgumentError(field, f"goes with at most {most:,} arms for {type(self.goal).__name__}")

    def _check_room(self) -> None:
        check_integer("max_arms", self.max_arms, at_least=len(self.arms), at_most=MAX_ARMS)
        if self.goal.contest is not Contest.BAR:
            raise InvalidArgumentError("max_arms", "does not go with BestArm, as each new arm may change the best")

    def _check_metrics(self) -> None:
        check_guardrail(self.guardrail)
        if not isinstance(self.metrics, Mapping) or len(self.metrics) > MAX_METRICS:
            raise InvalidArgumentError("metrics", f"must map at most {MAX_METRICS} names to a Metric each")
        for name, metric in self.metrics.items():
            check_text("metrics", name, longest=MAX_NAME)
            if not isinstance(metric, Metric):
                raise InvalidArgumentError(f"metrics[{name!r}]", f"must be a Metric, not {metric!r}")
        for name, metric in self.metrics.items():
            self.alone(name, AboveThreshold(metric.reward.low))  # It refuses a `missing` that the model does not admit.
        for guarded, own in self.guardrails.items():
            self._check_size(_field(guarded.metric, "guardrail"))
            if own.control not in (None, self.shared_control):
                problem = f"must be {self.arms[self.shared_control or 0]!r}, since an experiment has one control"
                raise InvalidArgumentError(_field(guarded.metric, "guardrail.control"), problem)

    def _check_segments(self) -> None:
        for metric, goal in self._bars.items():
            if goal.each is not None and goal.each not in self.segments:
                problem = f"{goal.each!r:.100} is not one of the attributes in `segments`"
                raise InvalidArgumentError(_field(metric, "guardrail.each"), problem)
        if not self.segments:
            return
        arms, guarded = self.max_arms or len(self.arms), len(self.guardrails) - len(self._bars)
        if (figures := len(self.segmentation) * arms * (1 + len(self.metrics))) > MOST_FIGURES:
            problem = f'segments, "other" included, times arms times metrics may be {MOST_FIGURES:,}, not {figures:,}'
            raise InvalidArgumentError("segments", problem)
        if guarded > (most := min(MOST_GUARDED_SEGMENTS, MOST_GUARDED_TESTS // arms)):
            problem = f"with {arms:,} arms, the guardrails with `each` may cover {most} values in all, not {guarded}"
            raise InvalidArgumentError("segments", problem)

    def _check_missing(self) -> None:
        if self.missing is None or self.missing == "discard":
            return
        if self.missing == "worst":
            if not self.reward.is_bounded:
                raise InvalidArgumentError("missing", '"worst" needs Binary or Bounded rewards')
        elif isinstance(self.missing, str):
            raise InvalidArgumentError("missing", f'must be a number, "worst" or "discard", not {self.missing!r}')
        elif self.reward.tails is Tails.SUB_GAUSSIAN:
            raise InvalidArgumentError("missing", "a number would break SubGaussian's sigma; use Bounded or Continuous")
        else:
            self.reward.check(self.missing, "missing")


def with_average(weights: Mapping[str, float], added: Sequence[str]) -> dict[str, float]:
    """An added arm gets the average weight of those that have traffic."""
    return dict.fromkeys(added, sum(weights.values()) / sum(map(bool, weights.values()))) | dict(weights)


def _vacancy(place: int) -> str:
    return f"(vacant place {place + 1})"


def _field(metric: str | None, part: str) -> str:
    return part if metric is None or part == "arms" else f"metrics[{metric!r}].{part}"


def check_span(name: str, span: object, *, zero: bool = False) -> None:
    if not isinstance(span, timedelta):
        raise InvalidArgumentError(name, f"must be a timedelta, not {span!r}")
    if not timedelta(0) <= span <= LONGEST or not (span or zero):
        raise InvalidArgumentError(name, f"must be {'0 or more' if zero else 'above 0'} and at most 10 years")


def _check_arms(arms: Sequence[str]) -> None:
    if not 1 <= len(arms) <= MAX_ARMS:
        raise InvalidArgumentError("arms", f"must hold from 1 to {MAX_ARMS:,} names, not {len(arms):,}")
    # Each metric's design checks the arms again, so the usual names are passed in bulk.
    are_text = set(map(type, arms)) == {str} and all(arms)
    if not (are_text and max(map(len, arms)) <= MAX_NAME and "".join(arms).isprintable()):
        for arm in arms:
            check_text("arms", arm, longest=MAX_NAME)
    [(commonest, times)] = Counter(arms).most_common(1)
    if times > 1:
        raise InvalidArgumentError("arms", f"{commonest!r} is a duplicate; each arm needs its own name")
