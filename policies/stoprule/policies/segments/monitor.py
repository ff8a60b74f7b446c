"""Follows all the segments at once: each metric's breakdown, harm to a segment, and the sample ratio within each.

An arm harms a segment when the wealth against an average lift of at least 0 reaches G (K - 1) / delta, for G segments
and K arms. By Ville's inequality and a union, that is ever said falsely with probability at most delta. This delta is
the warning's own, beside that of the answer. The sample ratio cannot show a change that leaves the counts alike.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.tracks import Segment
from stoprule.policies.design.design import Design
from stoprule.policies.segments.breakdown import Breakdown, nats_for_all
from stoprule.policies.segments.sample_ratio import SegmentRatio


@dataclass
class _State:
    breakdowns: list[Breakdown]
    """That of the main reward, and then each further metric's in the order of their names."""
    sample_ratio: SegmentRatio
    harmed: Bools
    """By segment and arm, since the latest restart."""
    harmed_before: Bools
    losses: Floats
    """The log-wealth that the test of harm had lost by the latest restart. A start from 1 would be new delta."""


class SegmentMonitor:
    def __init__(self, design: Design) -> None:
        self.design = design
        self._places = {name: place for place, name in enumerate([None, *sorted(design.metrics)])}
        shape = len(design.segmentation), len(design.arms)
        nowhere = np.zeros(shape, dtype=bool)
        self._state = _State(self._blank(), SegmentRatio.start(*shape), nowhere, nowhere, np.zeros(shape))

    def of(self, metric: str | None) -> Breakdown:
        return self._state.breakdowns[self._places[metric]]

    def restart(self) -> None:
        """Let the figures cover only the epochs from the next one on, as those of the whole do."""
        state = self._state
        state.losses, state.harmed_before = np.minimum(self._harm_wealth(), 0), state.harmed_before | state.harmed
        state.breakdowns = self._blank()

    def fold(self, epoch: Epoch, metrics: Iterable[str | None]) -> None:
        """Take in the epoch's sums of these metrics, as far as it has them."""
        design, state = self.design, self._state
        for metric in metrics:
            if not (sums := epoch.segments.get(metric)):
                continue
            self.of(metric).fold(design, design.reward_of(metric), epoch.shares, sums)
            if metric is None:
                state.sample_ratio.fold(epoch.shares, sums.drawn)
                # Harm stands for as long as it would if this were the only test.
                needed = np.where(state.harmed, -math.log(design.delta), nats_for_all(design, self._compared))
                state.harmed = self._harm_wealth() >= needed

    def estimates(self, metric: str | None) -> tuple[Floats, Floats | None]:
        """As `Breakdown.estimates`, in the units of the whole's. A mismatched attribute has no lifts."""
        design = self.design
        guardrail = design.guardrail if metric is None else design.metrics[metric].guardrail
        bar = design.goal if metric is None and design.control is not None else guardrail
        means, lifts = self.of(metric).estimates(design, design.reward_of(metric), relative=bool(bar and bar.relative))
        return means, None if lifts is None else np.where(self._doubted()[:, None], np.nan, lifts)

    @property
    def harmed(self) -> Bools:
        """By segment and arm: whether the arm is certainly worse than the control there, on the main reward."""
        return np.asarray((self._state.harmed | self._state.harmed_before) & ~self._doubted()[:, None])

    def mismatched(self) -> dict[str, Segment]:
        """Each attribute in which the arms' counts do not fit their shares, with a segment that shows it."""
        failed = np.flatnonzero(self._state.sample_ratio.failed)[::-1].tolist()
        return {segment.attribute: segment for segment in map(self.design.segmentation.segments.__getitem__, failed)}

    def save(self) -> bytes:
        return codec.encode(self._state)

    def restore(self, state: bytes) -> None:
        """Take over what `save` gave. Raises ValueError if it cannot be read."""
        saved = codec.decode(state, _State)
        if saved.harmed.shape != self._state.harmed.shape or len(saved.breakdowns) != len(self._places):
            raise ValueError("the segments are not those of this design")
        self._state = saved

    @property
    def _compared(self) -> int:
        return max(len(self.design.arms) - 1, 1)

    def _blank(self) -> list[Breakdown]:
        return [Breakdown.start(self.design, self.design.reward_of(metric)) for metric in self._places]

    def _doubted(self) -> Bools:
        mismatched = self.mismatched()
        return np.array([segment.attribute in mismatched for segment in self.design.segmentation.segments])

    def _harm_wealth(self) -> Floats:
        design, main = self.design, self.of(None)
        if not main.lift:
            return self._state.losses
        wealth = main.bets(design, design.reward, main.lift).against_zero(0 if design.goal.minimize else 1)
        return np.where(np.arange(len(design.arms)) == design.shared_control, 0, wealth + self._state.losses)
