"""The interface between an algorithm and whatever drives it: the server or the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, get_args

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Epoch, Plan, Situation
from stoprule.policies.core.readings import Outlook, Prospects
from stoprule.policies.core.results import Guarantee
from stoprule.policies.core.verdicts import Announced, Verdict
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
    several: bool = False
    """Whether the answer can be several arms."""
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
            ("goal.count", "an answer of several arms", self.several or not design.wants_several),
            ("missing", '"worst"', self.worst or design.missing != "worst"),
            ("period", "a period", self.period or not design.period),
            ("metrics", "further metrics", self.metrics or not design.metrics),
            ("segments", "segments", self.metrics or not design.segments),
            ("guardrail", "a guardrail", self.metrics or not design.guardrail),
            ("max_arms", "added arms", self.added_arms or design.max_arms is None),
            *((f"options.{name}", "this option", name in self.options + self.unproven) for name in design.options),
        ]
        return {field: asked for field, asked, supported in checks if not supported}


@dataclass(frozen=True)
class Traits:
    """What the service must know of one version of a policy, whatever its state."""

    scope: Scope = Scope()
    joint_alarm: bool = False
    """Whether the sample-ratio alarm bets on all arms at once, and not only on each."""
    withholds_on_mismatch: bool = False
    """Whether that alarm has always withheld its answers. Otherwise a stored answer may stand beside the alarm."""
    uses_early_rewards: bool = False
    """Whether the rewards of epochs that are still open steer, warn and are shown."""
    folds_min_duration: bool = False
    """Whether a minimum duration counts from the first pull, and the answer waits for all its pulls to fold."""
    states_cohort_timing: bool = False
    """Whether its certificates assume that the sending of a cohort did not depend on the cohort's rewards."""
    ratios_need_one_split: bool = False
    """Whether, with a period, a ratio that drifts with its denominator is compared fairly only at a steady split."""
    keeps_weeks_whole: bool = False
    """Whether experiments on people have weeks by default, and a period counts only if it really was whole."""
    names_counting: bool = False
    """Whether its claims say which rewards they are about: the window, and how a pull's rewards combine."""
    clock_lengths: bool = False
    """Whether its assumptions give a length of time as "0:00:03", and not in words."""


class Policy(ABC):
    """Chooses pulls and decides when to stop. One thread uses it at a time.

    Its decisions depend only on the design, the epochs folded so far, the arms announced and the situation it is
    handed, so a policy restored from `save` goes on exactly as the original would.
    """

    name: ClassVar[str]
    version: int
    """That of the class is the latest. It rises when saved state would be read differently or the rule changes."""
    follows_weights: ClassVar[bool] = False
    """Whether the user sets the split."""
    reads_tapes: ClassVar[bool] = False
    """Whether it picks its pulls exactly and reads their rewards one by one, so that nobody else may steer them."""
    scope: ClassVar[Scope] = Scope()
    """That of the latest version."""
    source: ClassVar[str] = "stoprule"
    """Who published it."""
    assumes: ClassVar[str] = "Only the reward model. Means may drift."
    """`assumptions`, in short and for any design."""
    advice: ClassVar[str] = ""
    """When to choose it."""
    guarantee = Guarantee.EXACT
    needs_whole_epochs = False
    """Whether the evidence relies on each epoch running to its planned length.

    If so, new weights wait for the next epoch. Leaving out a shortened epoch and going on would not be safe: whoever
    shortened it may have done so because it looked bad.
    """

    def __init__(self, design: Design) -> None:
        """Start with no data. Raises InvalidArgumentError if the policy does not fit the design."""
        self.design = design
        self.traits = self.traits_of(self.version) or Traits()

    @classmethod
    @abstractmethod
    def create(cls, design: Design, seed: int, version: int) -> "Policy":
        """The policy with no data. One with randomness of its own takes it from `seed`."""

    @classmethod
    def traits_of(cls, version: int) -> Traits | None:
        """None if there is no such version. Running experiments and exports name theirs, so none is ever removed."""
        return Traits(cls.scope) if version == cls.version else None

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

    @property
    @abstractmethod
    def announced(self) -> tuple[Announced, ...]:
        """The arms that were certified while the experiment went on, in that order."""

    @abstractmethod
    def findings(self, *, ending: bool = False) -> Iterator[Verdict]:
        """A verdict for each further arm that could be announced now. It stops as soon as enough have been.

        The caller knows of the minimum duration and of faults, and so it decides. With `ending`, no pull is to come.
        """

    @abstractmethod
    def announce(self, announced: Announced) -> None:
        """Make one of the findings part of any answer, for good."""

    def announce_all(self, epochs: int, pulls: int, *, ending: bool = False) -> None:
        """For a caller that withholds nothing."""
        for finding in self.findings(ending=ending):
            self.announce(Announced(finding, epochs, pulls))

    @abstractmethod
    def save(self) -> bytes:
        """All that was learned from the folded epochs."""

    @abstractmethod
    def restore(self, state: bytes) -> None:
        """Take over what `save` gave. Raises ValueError if it cannot be read."""

    @abstractmethod
    def assumptions(self) -> tuple[str, ...]:
        """What the guarantee rests on, in plain sentences for the certificate."""

    def cautions(self) -> tuple[str, ...]:
        """What whoever creates the experiment should know about this policy's cost, in sentences with no remedy."""
        return ()

    def gate(self) -> dict[str, int] | None:
        """If an answer waits for rare rewards: the arms that it waits for, each with the fewest that it still needs."""
        return None

    def outlook(self, shares: Floats) -> Outlook:
        """How near an answer is. `shares` are those of the latest epoch."""
        return Outlook()

    def prospects(self, situation: Situation) -> Prospects | None:
        """How the experiment may end, if the policy can tell. It takes milliseconds, and changes no state."""
        return None
