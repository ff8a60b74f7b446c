"""For several of very many arms: a part of delta that is kept for the few that lie near the bar.

They take a large part of the pulls, and nobody knows beforehand which they are. So an arm gets its share when it has
had many pulls, and the shares fall with the order in which the arms get that far.
"""

import numpy as np

from stoprule.policies.betting.bets.stakes import EFFECTS
from stoprule.policies.core.arrays import Floats

MANY_REWARDS = 600
"""With fewer, more arms share the reserve. With more, more of their pulls go by without it."""
FIRST_FEW = 12
"""So many arms get half of the reserve."""
LARGEST_EFFECT = 0.1
"""In standard deviations. An arm with a larger effect would have been settled by then."""


def shares(taken: int, arms: int) -> float:
    """The part of the reserve for each of so many arms, after `taken` others have had theirs."""
    return (FIRST_FEW / (FIRST_FEW + taken) - FIRST_FEW / (FIRST_FEW + taken + arms)) / arms


def added(parts: Floats, amounts: Floats, weights: Floats) -> Floats:
    """The wealth on each stake, once these amounts are added to the whole wealths. All are logarithms."""
    small = EFFECTS <= LARGEST_EFFECT
    return np.where(small, np.logaddexp(parts, amounts[..., None] - np.log(weights[small].sum())), parts)
