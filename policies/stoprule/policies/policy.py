"""The interface between an algorithm and whatever drives it: the server or the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, get_args

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.details import NO_DETAIL, Detail, Observed
from stoprule.policies.core.epochs import Epoch, Plan, Situation, Tally
from stoprule.policies.core.readings import Alarm, CovariateUse, Curves, Intervals, Outlook, Prospects, Standing
from stoprule.policies.core.results import Evidence, Guarantee
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.rewards import RewardModel


@dataclass(frozen=True)
class Scope:
    """By default every design with one metric and no period, and no options."""

    goals: tuple[type, ...] = get_args(Goal)
    rewards: tuple[type, ...] = get_args(RewardModel)
    tolerance: bool = True
    relative: bool = True
    worst: bool = True
    """Whether a missing reward can count as the worst value."""
    period: bool = False
    metrics: bool = False
    added_arms: bool = False
    options: tuple[str, ...] = ()
    unproven: tuple[str, ...] = ()
    """Options that give up the guarantee, so that only a simulation may use them."""

    def lacks(self, design: Design) -> dict[str, str]:
        """The fields of the design that are not supported, each with what it asks for."""
        goal, reward = design.goal, design.reward
        checks = [
            ("goal", type(goal).__name__, isinstance(goal, self.goals)),
            ("reward", f"{type(reward).__name__} rewards", isinstance(reward, self.rewards)),
            ("goal.relative", "relative goals", self.relative or not goal.relative),
            ("goal.tolerance", "a tolerance", self.tolerance or not goal.tolerance),
            ("missing", '"worst"', self.worst or design.missing != "worst"),
            ("period", "a period", self.period or not design.period),
            ("metrics", "further metrics", self.metrics or not design.metrics),
            ("guardrail", "a guardrail", self.metrics or not design.guardrail),
            ("max_arms", "added arms", self.added_arms or design.max_arms is None),
            *((f"options.{name}", "this option", name in self.options + self.unproven) for name in design.options),
        ]
        return {field: asked for field, asked, supported in checks if not supported}


@dataclass(frozen=True)
class Verdict:
    """The stopping rule has fired."""

    arm: int | None
    """The position of the certified arm, or None for the answer "none"."""
    evidence: tuple[Evidence, ...]
    refutation: str | None = None
    """Why the answer would mislead, if the policy has seen that it would."""


class Policy(ABC):
    """Chooses pulls and decides when to stop. One thread uses it at a time.

    Its decisions depend only on the design, the epochs folded so far and the situation it is handed, so a policy
    restored from `save` goes on exactly as the original would.
    """

    name: ClassVar[str]
    version: ClassVar[int]
    """Raised whenever saved state would be read differently or the stopping rule changes."""
    follows_weights: ClassVar[bool] = False
    """Whether the user sets the split."""
    reads_tapes: ClassVar[bool] = False
    """Whether it picks its pulls exactly and reads their rewards one by one, so that nobody else may steer them."""
    uses_early_rewards: ClassVar[bool] = False
    """Whether the server follows the rewards of epochs that are still open, to steer, warn and show them."""
    folds_min_duration: ClassVar[bool] = False
    """Whether a minimum duration counts from the first pull, and the answer waits for all its pulls to fold."""
    states_cohort_timing: ClassVar[bool] = False
    """Whether its certificates assume that the sending of a cohort did not depend on the cohort's rewards."""
    scope: ClassVar[Scope] = Scope()
    source: ClassVar[str] = "stoprule"
    """Who published it."""
    assumes: ClassVar[str] = "Only the reward model. Means may drift."
    """`assumptions`, in short and for any design."""
    advice: ClassVar[str] = ""
    """When to choose it."""

    def __init__(self, design: Design) -> None:
        """Start with no data. Raises InvalidArgumentError if the policy does not fit the design."""
        self.design = design

    @classmethod
    def create(cls, design: Design, seed: int) -> "Policy":
        """The policy with no data. One with randomness of its own takes it from `seed`."""
        return cls(design)

    @abstractmethod
    def plan(self, situation: Situation) -> Plan | None:
        """The next epoch, or None if retired arms leave no pull that could lead to an answer.

        It changes no state, and may be called any number of times between folds, until there is a verdict.
        """

    @abstractmethod
    def fold(self, epoch: Epoch) -> None:
        """Take in the oldest epoch that is not yet folded."""

    @abstractmethod
    def verdict(self) -> Verdict | None:
        """The answer, if the folded epochs certify one."""

    @abstractmethod
    def save(self) -> bytes:
        """All that was learned from the folded epochs."""

    @abstractmethod
    def restore(self, state: bytes) -> None:
        """Take over what `save` gave. Raises ValueError if it cannot be read."""

    @abstractmethod
    def claim(self, arm: int | None) -> str:
        """What the answer `arm`, or None for "none", asserts. A record is verified against these words."""

    @abstractmethod
    def assumptions(self) -> tuple[str, ...]:
        """What the guarantee rests on, in plain sentences for the certificate."""

    def cautions(self) -> tuple[str, ...]:
        """What whoever creates the experiment should know about this policy's cost, in sentences with no remedy."""
        return ()

    @abstractmethod
    def new_alarm(self) -> Alarm:
        """This version's check of the sample ratio, with no data."""

    def outlook(self, shares: Floats) -> Outlook:
        """How near an answer is. `shares` are those of the latest epoch."""
        return Outlook()

    def prospects(self, situation: Situation) -> Prospects | None:
        """How the experiment may end, if the policy can tell. It takes milliseconds, and changes no state."""
        return None

    def has_faded(self, verdict: Verdict) -> bool:
        """Whether a test behind the verdict has since lost all that it won."""
        return False

    def new_curves(self) -> Curves | None:
        """Room for what `intervals` needs beyond the policy's own state, if anything."""
        return None

    def trace(self, curves: Curves, epoch: Epoch) -> None:  # noqa: B027
        """Add the epoch to the curves, just before it is folded."""

    def intervals(self, curves: Curves | None) -> Intervals:
        return Intervals(np.full(len(self.design.arms), np.inf))

    def standings(self) -> tuple[Standing, ...] | None:
        """Where each arm stands against the goal's bar, if it has one."""
        return None

    def evidence_on(self, metric: str | None) -> "Policy":
        """The evidence that knows the covariate for the main reward, or for a metric with a guardrail."""
        return self

    def detail(self, observed: Observed) -> Detail:
        """What it needs to know of these pulls beyond their tally. They must be those of the next epoch to fold."""
        return NO_DETAIL

    def adjusted(self, epoch: Epoch) -> Tally:
        """The next epoch's tally, less what the covariates explain of the differences between its arms."""
        return epoch.tally

    def covariate_use(self) -> CovariateUse | None:
        """None until it has learned from a covariate."""
        return None

    def covariate_uses(self) -> dict[str | None, CovariateUse]:
        """That of the main reward and of each guardrail, as far as they have one."""
        names = (None, *self.design.guardrails)
        return {name: use for name in names if (use := self.evidence_on(name).covariate_use())}

    def guardrail_evidence(self) -> Mapping[str | None, "Policy"]:
        """The evidence on each guardrail, by its metric, to trace and to ask for intervals. This policy folds them."""
        return {}

    @property
    def guarantee(self) -> Guarantee:
        return Guarantee.EXACT

    @property
    def needs_whole_epochs(self) -> bool:
        """Whether the evidence relies on each epoch running to its planned length.

        If so, new weights wait for the next epoch. Leaving out a shortened epoch and going on would not be safe:
        whoever shortened it may have done so because it looked bad.
        """
        return False
