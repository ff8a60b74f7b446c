"""How the wealth is split over the stakes when many arms are searched for one that passes a threshold (section 15)."""

import numpy as np

from stoprule.policies.betting.v1.stakes import EFFECTS, Grid
from stoprule.policies.design.design import Design

SMALL, SMALL_POWER = 0.09, 2.0
"""Smaller effects than this lose weight by this power. A search can seldom afford to look for them."""
LARGE, LARGE_POWER = 0.25, 1.8
"""Larger ones lose weight by this power. A lower one proves a large effect sooner, and all others later."""
FEW_ARMS, MANY_ARMS, MOST = 2, 10, 0.95
"""From the first number of arms to the second, these weights take over up to this part from version 1's."""


def weigh_for_search(grid: Grid, design: Design) -> None:
    """The stakes that a tolerance sets keep what they have. So do all on conversions, where small effects are usual."""
    if design.goal.threshold is None or design.reward.is_binary:
        return
    taper = np.minimum(1, np.minimum((EFFECTS / SMALL) ** SMALL_POWER, (LARGE / EFFECTS) ** LARGE_POWER))
    part = MOST * float(np.interp(len(design.arms), (FEW_ARMS, MANY_ARMS), (0, 1)))
    free = grid.weights[3 if design.goal.tolerance else 0 :]
    taper = taper[-len(free) :]
    free += part * (taper * free.sum() / taper.sum() - free)
