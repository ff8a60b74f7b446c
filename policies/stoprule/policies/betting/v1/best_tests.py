"""The tests for the best arm: each arm has one wealth, bet against its being the best, at the whole level delta.

Only the true best arm's wealth can cause a wrong answer, so there is no union over arms or pairs. The wealth is bet
on rivals beating the arm: part of it follows the leader from epoch to epoch, and part stays in a few seats that the
strongest arms hold. If the answer a were wrong, the best arm would beat a by the tolerance, and so each past bet on a
is worth a bonus towards that answer. Section 5 has the proof.
"""

import math
from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.v1 import claims
from stoprule.policies.betting.v1.nulls import nulls_of
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.betting.v1.stakes import EFFECTS
from stoprule.policies.betting.v1.standings import Ranking, rank
from stoprule.policies.betting.v1.tests import Tests, list_evidence
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Verdict

ON_THE_LEADER, ON_THE_LEADER_WITH_TOLERANCE = 0.9, 0.82
"""The part of each wealth that follows the leader. A tolerance is for ties, in which the lead often changes hands.

More is quicker when one arm leads from the start, and slower when the lead changes.
"""
MOST_SEATS = 8
"""More seats keep more runners-up ready to be the answer, but thin each seat's wealth and enlarge the state."""


@dataclass(frozen=True)
class BestWealths:
    """Logarithms. Where there is one row more than there are seats, the last is for an arm that holds none."""

    rivals: Ints
    """The arm in each seat."""
    outright: Floats
    """By seat, arm and stake. The last row is the part that follows the leader."""
    bonus: Floats
    """What each seat's rival has earned since it sat down: in its seat, and as the leader."""
    now: Floats
    """By seat and arm: the whole wealth towards that seat's rival as the answer."""
    peak: Floats
    """The most that `now` has been. A rejection is permanent."""


class BestTests(Tests[BestWealths]):
    def __init__(self, design: Design, rule: Rule) -> None:
        super().__init__(design, rule)
        arms, tolerance = len(design.arms), design.goal.tolerance
        seats = min(arms, MOST_SEATS, max(2, 4096 // arms))
        self.nulls = nulls_of(design.goal, at_least=[0, tolerance] if tolerance else [0])
        self.threshold = -math.log(design.delta)
        split = 1 - np.eye(arms) if seats == arms else np.ones((seats, arms))  # No arm is its own rival.
        following = ON_THE_LEADER_WITH_TOLERANCE if tolerance else ON_THE_LEADER
        with np.errstate(divide="ignore"):
            self._split = np.log(np.vstack([(1 - following) * split / split.sum(axis=0), np.full(arms, following)]))
        self._ranked: tuple[object, Ranking] | None = None
        self.wealths = BestWealths(
            rivals=np.arange(seats),
            outright=np.zeros((seats + 1, arms, len(EFFECTS))),
            bonus=np.zeros((2, seats, arms, len(EFFECTS) if tolerance else 0)),
            now=np.zeros((seats + 1, arms)),
            peak=np.zeros((seats + 1, arms)),
        )

    @property
    def ranking(self) -> Ranking:
        if not self._ranked or self._ranked[0] is not self.rule.past:
            self._ranked = self.rule.past, rank(self.rule)
        return self._ranked[1]

    def columns(self, arms: Ints) -> BestWealths:
        return self.wealths

    def set_columns(self, arms: Ints, wealths: BestWealths) -> None:
        self.wealths = wealths

    def rows(self, answers: Ints) -> Ints:
        """The row of `now` and `peak` for each possible answer."""
        rows = np.full(len(self.design.arms), len(self.wealths.rivals))
        rows[self.wealths.rivals] = np.arange(len(self.wealths.rivals))
        return rows[answers]

    def challengers(self, answers: Ints) -> Bools:
        """For each possible answer, the arms that stand in its way."""
        standing: Bools = self.wealths.peak[self.rows(answers)] < self.threshold
        standing[np.arange(len(answers)), answers] = False
        return standing

    def fold(self, epoch: Epoch) -> None:
        arms = np.flatnonzero(epoch.shares > 0)
        if len(arms) < 2:
            return
        wealths = self.wealths
        strongest = self.strongest(epoch.shares > 0)
        self._seat(strongest)
        rivals = wealths.rivals[:, None]
        seat, place = np.nonzero((epoch.shares[rivals] > 0) & (rivals != arms))
        arm, rival = arms[place], wealths.rivals[seat]
        gains = self.rule.gains(self.nulls, np.array([arm, rival])[:, None], epoch)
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
        np.maximum(wealths.peak, wealths.now, out=wealths.peak)

    def verdict(self) -> Verdict | None:
        wealths, design = self.wealths, self.design
        if (wealths.peak < self.threshold).sum(axis=1).min() > 1:
            return None
        answers = np.append(wealths.rivals, np.argmin(wealths.peak[-1]))
        answers = answers[~self.challengers(answers).any(axis=1)]
        if not len(answers):
            return None
        answer = int(answers[np.argmax(self.ranking.score[answers])])
        others, [row] = np.delete(np.arange(len(design.arms)), answer), self.rows(np.array([answer]))
        evidence = list_evidence(
            others, lambda arm: claims.best(design, arm, answer), wealths.peak[row], self.threshold
        )
        return Verdict(answer, evidence)

    def shortfall(self) -> float:
        rivals = self.wealths.rivals
        short = (self.threshold - self.wealths.now[:-1]) * self.challengers(rivals)
        return float(short.max(axis=1).min())

    def is_blocked(self, retired: Bools) -> bool:
        if (~retired).sum() < 2:
            return True
        return not (self.challengers(self.strongest(~retired)) & ~retired).any(axis=1).all()

    def strongest(self, among: Bools) -> Ints:
        """As many of these arms as there are seats, the best first."""
        arms = np.flatnonzero(among)
        return arms[np.argsort(-self.ranking.score[arms], kind="stable")[: len(self.wealths.rivals)]]

    def _seat(self, strongest: Ints) -> None:
        """Give each of these arms a seat. One that loses its seat forfeits its bonus, which is always safe."""
        wealths = self.wealths
        seated, wanted = wealths.rivals.tolist(), strongest.tolist()
        free = (seat for seat, rival in enumerate(seated) if rival not in wanted)
        for rival, seat in zip((rival for rival in wanted if rival not in seated), free, strict=False):
            wealths.rivals[seat] = rival
            wealths.bonus[:, seat] = 0
            wealths.now[seat], wealths.peak[seat] = wealths.now[-1], wealths.peak[-1]

    def _whole(self, arms: Ints) -> Floats:
        mix, split = self.rule.grid.mix, self._split[:, arms]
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
