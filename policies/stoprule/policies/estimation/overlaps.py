"""Each arm beside the control, epoch by epoch, so that a split which changed over time cannot pass for a lift."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design


@dataclass
class Overlaps:
    """Means by arm, in which an epoch has one weight for the arm and for the control."""

    weight: Floats
    difference: Floats
    base: Floats
    """The control's."""

    @classmethod
    def start(cls, arms: int) -> Self:
        return cls(*np.zeros((3, arms)))

    def fold(self, design: Design, epoch: Epoch, *, by_traffic: bool) -> None:
        """Epochs weigh as they do in the evidence: by their traffic with a period, and otherwise by their precision."""
        tally = epoch.tally
        base, weight = tally.mean[design.control], precision(tally.count, design.control or 0)
        if by_traffic:
            weight = tally.count.sum() / epoch.shares.sum() * (weight > 0)
        self.weight = self.weight + weight
        share = weight / np.where(self.weight > 0, self.weight, 1)
        self.difference = self.difference + share * (tally.mean - base - self.difference)
        self.base = self.base + share * (base - self.base)


def precision(count: Ints, control: int) -> Floats:
    """The inverse of the variance of each arm's mean less the control's, for rewards whose variance is 1."""
    return np.asarray(count * float(count[control]) / np.maximum(count + count[control], 1))
