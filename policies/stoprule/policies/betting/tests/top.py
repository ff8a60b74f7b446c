"""The tests for the top k with steady means: each arm in a seat has a wealth against each other arm.

Of few arms, each has a seat for good. Of many, the strongest hold the seats, so that the state grows only in step with
the number of arms. A seat's wealths keep what its earlier holders lost, and none of what they won.
"""

import numpy as np

from stoprule.policies.betting.bets.base import Bets
from stoprule.policies.betting.bets.nulls import nulls_of
from stoprule.policies.betting.bets.stakes import EFFECTS
from stoprule.policies.betting.tests.field import FieldTests, FieldWealths
from stoprule.policies.betting.tests.lapses import remember
from stoprule.policies.betting.tests.levels import Levels, seats_for_the_top
from stoprule.policies.betting.versions import Version
from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.epochs import Epoch


class TopTests(FieldTests):
    """`outright` is by seat, arm and stake. `bonus` is by seat and arm: the wealth when the holder sat down."""

    def __init__(self, bets: Bets, levels: Levels, version: Version) -> None:
        super().__init__(bets, levels)
        arms, seats = len(self.design.arms), seats_for_the_top(self.design)
        self.nulls, self._leeway = nulls_of(self.design.goal, at_least=[self.design.goal.tolerance]), version.leeway
        parts, inherited = np.zeros((seats, arms, len(EFFECTS))), np.zeros((seats, arms))
        self.wealths = FieldWealths(np.arange(seats), parts, inherited, *np.zeros((2, seats + 1, arms)))

    def fold(self, epoch: Epoch) -> None:
        wealths, served = self.wealths, epoch.shares > 0
        self._seat(self.strongest(served))
        holders = wealths.rivals[:, None]
        seat, arm = np.nonzero(served[holders] & served & (holders != np.arange(len(served))))
        if len(seat):
            [gains] = self.bets.gains(self.nulls, np.array([arm, wealths.rivals[seat]])[:, None], epoch)
            wealths.outright[seat, arm] = parts = wealths.outright[seat, arm] + gains
            wealths.now[seat, arm] = self.bets.grid.mix(parts)
        remember(wealths.peak, wealths.now, self.threshold, self._leeway, len(served))

    def _seat(self, strongest: Ints) -> None:
        """The leaders and the first runners-up take the seats of the weakest holders."""
        wealths = self.wealths
        wanted, seated = strongest[: (len(wealths.rivals) + self.design.count) // 2].tolist(), wealths.rivals.tolist()
        weakest_first = np.argsort(self.ranking.score[wealths.rivals], kind="stable").tolist()
        free = (seat for seat in weakest_first if seated[seat] not in wanted)
        for arm, seat in zip((arm for arm in wanted if arm not in seated), free, strict=False):
            kept = np.minimum(wealths.now[seat], wealths.bonus[seat])  # A start from 1 would be new delta.
            wealths.rivals[seat] = arm
            wealths.bonus[seat] = wealths.now[seat] = wealths.peak[seat] = kept
            wealths.outright[seat] = kept[:, None]
