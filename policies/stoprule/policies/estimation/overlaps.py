"""Each arm beside the control, epoch by epoch, so that a split which changed over time cannot pass for a lift."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Floats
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

    def fold(self, design: Design, epoch: Epoch) -> None:
        """Epochs weigh as they do in the evidence: by their traffic with a period, and otherwise by their precision."""
        tally = epoch.tally
        count, base = tally.count.astype(float), tally.mean[design.control]
        weight = count * count[design.control] / np.maximum(count + count[design.control], 1)
        if design.period:
            weight = count.sum() / epoch.shares.sum() * (weight > 0)
        self.weight = self.weight + weight
        share = weight / np.where(self.weight > 0, self.weight, 1)
        self.difference = self.difference + share * (tally.mean - base - self.difference)
        self.base = self.base + share * (base - self.base)
