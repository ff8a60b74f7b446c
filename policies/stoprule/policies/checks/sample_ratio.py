"""A sequential check that each arm's count fits the shares that it was drawn with, however those move.

Each arm has a wealth that bets on its odds being off by a few fixed factors. A fresh stake goes in with every epoch,
so a fault that starts late is found nearly as fast as one that was always there. All stakes add up to 1, so by
Ville's inequality healthy traffic ever raises the alarm with probability at most LEVEL.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.names import quoted
from stoprule.policies.core.warning_details import Severity, WarningDetail

LEVEL = 0.001
_TILTS = np.array([-1.5, -0.4, -0.15, -0.05, -0.015, 0.015, 0.05, 0.15, 0.5])
"""The logarithms of those factors. More of them fit a fault better, and leave less wealth on each."""


@dataclass
class SampleRatio:
    wealth: Floats
    """Logarithms, by arm and tilt."""
    epochs: int = 0
    suspect: int | None = None
    """The arm that raised the alarm, which stays on."""
    too_few: bool = False

    @classmethod
    def start(cls, arms: int) -> Self:
        return cls(np.full((arms, len(_TILTS)), -np.inf))

    def fold(self, shares: Floats, count: Ints) -> None:
        if self.suspect is not None:
            return
        self.epochs += 1
        arms = np.flatnonzero(shares)
        stake = -math.log(self.epochs * (self.epochs + 1) * self.wealth.size)
        gains = count[arms, None] * _TILTS - count.sum() * np.log1p(shares[arms, None] * np.expm1(_TILTS))
        self.wealth[arms] = np.logaddexp(self.wealth[arms], stake) + gains
        if np.exp(np.minimum(self.wealth[arms], 100)).sum() >= 1 / LEVEL:
            # One arm's loss is the others' gain, and a loss is by far the commoner fault.
            blame = np.where(_TILTS < 0, self.wealth, self.wealth / 3)
            arm, tilt = np.unravel_index(np.argmax(blame), blame.shape)
            self.suspect, self.too_few = int(arm), bool(_TILTS[tilt] < 0)

    def warnings(self, arms: tuple[str, ...]) -> tuple[WarningDetail, ...]:
        if self.suspect is None:
            return ()
        more = "fewer" if self.too_few else "more"
        arm = quoted(arms[self.suspect])
        message = f"Sample-ratio mismatch: {arm} has {more} pulls counted than its weights explain."
        remedy = "Look for exposures or rewards that go missing by arm, as they bias the answer."
        return (WarningDetail("sample_ratio_mismatch", Severity.CRITICAL, message, remedy),)
