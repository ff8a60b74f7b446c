"""How long the next epoch is. A wealth counts only at the end of one, so short epochs pay near the finish."""

import math

from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.core.epochs import Situation

GROWTH = 0.009
"""An epoch's length as a part of the pulls so far, for each nat that is still needed."""
LEAST_GROWTH, MOST_GROWTH = 0.005, 0.06
"""The limits of that part. Longer epochs overshoot the answer, and shorter ones cost a fold each and gain no pulls."""
SEARCH_GROWTH = 0.015
"""The most, against a bar with many arms. More would keep pulling arms that already look bad."""
SHORTEST_EPOCH = 12
"""Fewer would find a huge effect a few pulls sooner, and fold far more often at the start."""


def joint_length(evidence: JointEvidence, situation: Situation) -> int:
    """The answer waits for the slowest question."""
    return max(epoch_length(part.tests, situation) for part in evidence.parts)


def epoch_length(tests: BarTests | FieldTests, situation: Situation, least: int | None = None) -> int:
    """`least` takes the place of the shortest length that suits these tests."""
    known, arms, pending = tests.bets.known, len(tests.design.arms), float(situation.pending.sum())
    match tests:
        case FieldTests():  # It cannot end before every arm has been tried.
            shortest, most = arms // 4, MOST_GROWTH
        case BarTests():  # A search must drop an arm soon after it looks bad, but a fold's work grows with the arms.
            shortest = max(math.isqrt(arms), int(tests.opened.sum()) // 2)
            most = min(max(SEARCH_GROWTH, 0.3 / arms), MOST_GROWTH)
    pulls, growth = known.seen + pending, min(max(GROWTH * tests.shortfall(), LEAST_GROWTH), most)
    # Little is gained by looking more often than rewards bring news, or than they arrive.
    quiet = min(known.pulls_per_news, pulls * min(8 * growth, 0.25))
    return min(situation.limit, int(max(least or max(SHORTEST_EPOCH, shortest), pulls * growth, quiet, pending / 10)))
