"""The tests for the best arm: each arm has one wealth, bet against its being the best, at the whole level delta.

Only the true best arm's wealth can cause a wrong answer, so there is no union over arms or pairs. The wealth is bet
on rivals beating the arm: part of it follows the leader from epoch to epoch, and part stays in a few seats that the
strongest arms hold. If the answer a were wrong, the best arm would beat a by the tolerance, and so each past bet on a
is worth a bonus towards that answer.
"""

import numpy as np

from stoprule.policies.betting.bets.base import Bets
from stoprule.policies.betting.bets.nulls import nulls_of
from stoprule.policies.betting.bets.stakes import EFFECTS
from stoprule.policies.betting.tests.accusers import Accusers
from stoprule.policies.betting.tests.field import FieldTests, FieldWealths
from stoprule.policies.betting.tests.lapses import remember
from stoprule.policies.betting.tests.levels import Levels
from stoprule.policies.betting.versions import Version
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch

ON_THE_LEADER, ON_THE_LEADER_WITH_TOLERANCE = 0.9, 0.82
"""The part of each wealth that follows the leader. A tolerance is for ties, in which the lead often changes hands.

More is quicker when one arm leads from the start, and slower when the lead changes.
"""
MOST_SEATS = 8
"""More seats keep more runners-up ready to be the answer, but thin each seat's wealth and enlarge the state."""


class SeatTests(FieldTests):
    """`outright` is by seat, arm and stake. Its last row is the part that follows the leader."""

    notes: Accusers | None

    def __init__(self, bets: Bets, levels: Levels, version: Version) -> None:
        super().__init__(bets, levels)
        arms, tolerance = len(self.design.arms), self.design.goal.tolerance
        seats = min(arms, MOST_SEATS, max(2, 4096 // arms))
        self.nulls = nulls_of(self.design.goal, at_least=[0, tolerance] if tolerance else [0])
        self._leeway = version.leeway
        split = 1 - np.eye(arms) if seats == arms else np.ones((seats, arms))  # No arm is its own rival.
        following = ON_THE_LEADER_WITH_TOLERANCE if tolerance else ON_THE_LEADER
        with np.errstate(divide="ignore"):
            self._split = np.log(np.vstack([(1 - following) * split / split.sum(axis=0), np.full(arms, following)]))
        self.wealths = FieldWealths(
            rivals=np.arange(seats),
            outright=np.zeros((seats + 1, arms, len(EFFECTS))),
            bonus=np.zeros((2, seats, arms, len(EFFECTS) if tolerance else 0)),
            now=np.zeros((seats + 1, arms)),
            peak=np.zeros((seats + 1, arms)),
        )
        self.notes = Accusers.start(seats, arms) if version.accusers else None

    def fold(self, epoch: Epoch) -> None:
        wealths, accusers = self.wealths, self.notes
        if accusers:
            wealths.now[:], wealths.peak[:] = accusers.whole
        if len(arms := np.flatnonzero(epoch.shares > 0)) > 1:
            self._bet(arms, epoch)
        remember(wealths.peak, wealths.now, self.threshold, self._leeway, len(self.design.arms) - 1)
        if accusers:
            accusers.hold_back(wealths, self.bets.grid, self.threshold)

    def _bet(self, arms: Ints, epoch: Epoch) -> None:
        wealths, strongest = self.wealths, self.strongest(epoch.shares > 0)
        self._seat(strongest)
        rivals = wealths.rivals[:, None]
        seat, place = np.nonzero((epoch.shares[rivals] > 0) & (rivals != arms))
        arm, rival = arms[place], wealths.rivals[seat]
        gains = self.bets.gains(self.nulls, np.array([arm, rival])[:, None], epoch)
        # Taking the lesser gain keeps the wealth below the supermartingale of the proof, whichever rivals are good.
        outright = gains.min(axis=0)
        leads = rival == np.where(arm == strongest[0], strongest[1], strongest[0])
        wealths.outright[seat, arm] += outright
        wealths.outright[-1, arm[leads]] += outright[leads]
        if len(gains) > 1:
            bonus = gains[1] - outright
            wealths.bonus[0, seat, arm] += bonus
            wealths.bonus[1, seat[leads], arm[leads]] += bonus[leads]
        wealths.now[:, arms] = self._whole(arms)

    def _seat(self, strongest: Ints) -> None:
        """Give each of these arms a seat. One that loses its seat forfeits its bonus, which is always safe."""
        wealths = self.wealths
        seated, wanted = wealths.rivals.tolist(), strongest.tolist()
        free = (seat for seat, rival in enumerate(seated) if rival not in wanted)
        for rival, seat in zip((rival for rival in wanted if rival not in seated), free, strict=False):
            wealths.rivals[seat] = rival
            wealths.bonus[:, seat] = 0
            wealths.now[seat], wealths.peak[seat] = wealths.now[-1], wealths.peak[-1]
            if self.notes:
                self.notes.inherited[seat], self.notes.lowest[seat] = self.bets.grid.mix(wealths.outright[seat]), 0

    def _whole(self, arms: Ints) -> Floats:
        mix, split = self.bets.grid.mix, self._split[:, arms]
        outright, bonus = self.wealths.outright[:, arms], self.wealths.bonus[:, :, arms]
        parts = mix(outright) + split
        whole = np.logaddexp.reduce(parts)
        if not bonus.size:
            return np.asarray(whole)
        seats = np.arange(len(parts) - 1)
        towards = np.repeat(parts[:, None], len(seats), axis=1)
        towards[seats, seats] = mix(outright[:-1] + bonus[0]) + split[:-1]
        towards[-1] = mix(outright[-1] + bonus[1]) + split[-1]
        return np.vstack([np.logaddexp.reduce(towards), whole])
