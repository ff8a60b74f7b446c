"""The experiments that are simulated."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Resample, Spread, SubGaussian
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.planner.information import information_bound
from stoprule.policies.planner.proposal import Proposal
from stoprule.policies.simulation.distributions import Distribution

CONTROL = "0"
BINARY, UNIT = Binary(), SubGaussian(1)


def numbered(means: Iterable[Distribution]) -> dict[str, Distribution]:
    return {str(arm): mean for arm, mean in enumerate(means)}


@dataclass(frozen=True)
class Case:
    name: str
    means: tuple[Distribution, ...]
    goal: Goal
    reward: RewardModel = BINARY
    delta: float = 0.05
    max_pulls: int | None = None
    delay: int = 0
    period: int | None = None
    """In pulls."""

    def design(self, policy: str = "auto") -> Design:
        return Design(
            arms=tuple(numbered(self.means)),
            goal=self.goal,
            reward=self.reward,
            delta=self.delta,
            policy=policy,
            max_pulls=self.max_pulls,
            period=timedelta(days=1) if self.period else None,
        )

    def bound(self) -> float:
        """The information bound, in pulls. For resampled rewards it is that of normal ones."""
        guesses = numbered(_spread(arm) if isinstance(arm, Resample) else arm for arm in self.means)
        return information_bound(Proposal(means=guesses, goal=self.goal, reward=self.reward, delta=self.delta)).pulls


def _spread(rewards: Resample) -> Spread:
    """One imagined reward in the middle keeps the deviation above 0, and below the widest that the range allows."""
    values, counts = np.array([*rewards.values, np.mean(rewards.values)]), [*rewards.counts, 1]
    mean = np.average(values, weights=counts)
    return Spread(float(mean), float(np.average((values - mean) ** 2, weights=counts) ** 0.5))


FOUR_RATES = Case("Best of .5 .45 .43 .4; delta 0.1", (0.5, 0.45, 0.43, 0.4), BestArm(), delta=0.1)
FIVE_RATES = Case("Best of .3 .21 .2 .19 .18; delta 0.1", (0.3, 0.21, 0.2, 0.19, 0.18), BestArm(), delta=0.1)
TEN_VARIANTS = Case(
    "Control 5%, eight at 4.8%, two at 6%; tolerance 0.005",
    (0.05, *[0.048] * 8, 0.06, 0.06),
    BeatsControl(CONTROL, tolerance=0.005),
)
PLENTY = Case(
    "250 at 0.65, 750 at the threshold 0.5; sigma 1, delta 0.001",
    (*[0.65] * 250, *[0.5] * 750),
    AboveThreshold(0.5),
    UNIT,
    0.001,
)
NEEDLE = Case(
    "One at 0.8, 49 at 0.52; threshold 0.5, sigma 1, delta 0.001", (0.8, *[0.52] * 49), AboveThreshold(0.5), UNIT, 0.001
)
TWO_ARMS = Case("Control 5%, one at 5.5%; tolerance 0.005", (0.05, 0.055), BeatsControl(CONTROL, tolerance=0.005))
NO_CHANGE = Case("Control 5%, one at 5%; tolerance 0.005", (0.05, 0.05), BeatsControl(CONTROL, tolerance=0.005))
NO_LIFT = Case("Control 5%, four at 5%; tolerance 0.005", (0.05,) * 5, BeatsControl(CONTROL, tolerance=0.005))
TIE = Case("Best of four at 5%; tolerance 0.005", (0.05,) * 4, BestArm(0.005))
STEADY = (FOUR_RATES, FIVE_RATES, TEN_VARIANTS, PLENTY, NEEDLE, TWO_ARMS, NO_CHANGE, NO_LIFT, TIE)
