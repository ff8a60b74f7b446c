"""Several arms against a bar: no arm gets many more pulls in an epoch than it may need to be settled.

If every open arm must be settled, each takes the pulls that it takes, and only overshooting them is waste. If a few of
many will do, the search for one arm goes on among those that are left.
"""

import math

import numpy as np

from stoprule.policies.betting.allocation.epoch_length import SEARCH_GROWTH, SHORTEST_EPOCH
from stoprule.policies.betting.allocation.guarded_shares import by_slowest_test
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.tests.table import ABOVE, BELOW
from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.epochs import Plan, Situation

GROWTH, LEAST_GROWTH, MOST_GROWTH = 0.025, 0.02, 0.2
"""An arm's pulls in an epoch as a part of its pulls so far: for each nat that it lacks, and the limits of that. More
overshoots, and less costs a fold each."""
FEWEST_PULLS = 2
SEARCH_OUT_OF = 2
"""It searches while the open arms are more than this many times those that are still wanted."""
FOR_THE_WAITING = 0.5
"""The part for arms that have passed, and wait for the gate, the minimum duration or pulls that outweigh a fault."""


def several_plan(evidence: JointEvidence, situation: Situation) -> Plan:
    design, control, active = evidence.design, evidence.design.shared_control, evidence.in_play & ~situation.retired
    waiting, most = active & evidence.table.passed, _most_pulls(evidence, situation)
    undecided, wanted = active & ~waiting, design.count - len(evidence.announced) - int(waiting.sum())
    pulls = most * undecided
    if undecided.sum() > SEARCH_OUT_OF * max(wanted, 1):
        pulls = _searched(evidence, undecided, situation, most)
    if waiting.any():
        own = max(pulls.sum() * FOR_THE_WAITING / (1 - FOR_THE_WAITING), most @ waiting)
        pulls += own * waiting / waiting.sum()
    if control is not None:
        pulls[control] = max(pulls[control], np.linalg.norm(np.delete(pulls, control)))
    length = max(SHORTEST_EPOCH, pulls.sum(), situation.pending.sum() / 10)
    return Plan(pulls / pulls.sum(), min(situation.limit, int(length)))


def _most_pulls(evidence: JointEvidence, situation: Situation) -> Floats:
    """An arm is settled by the last of its bars that it passes, or the first that it fails."""
    known, margins = evidence.main.bets.known, evidence.table.margins
    lacking = np.minimum(-margins[ABOVE].min(axis=0), -margins[BELOW].max(axis=0))
    growth = np.clip(GROWTH * lacking, LEAST_GROWTH, MOST_GROWTH)
    pulls = known.past.totals.count + situation.pending
    # Little is gained by looking more often than rewards bring news.
    quiet = np.minimum(known.pulls_per_news / 8, MOST_GROWTH * pulls)
    return np.asarray(np.maximum(np.maximum(growth * pulls, quiet), FEWEST_PULLS))


def _searched(evidence: JointEvidence, active: Bools, situation: Situation, most: Floats) -> Floats:
    so_far = evidence.main.bets.known.seen + situation.pending.sum()
    length = int(max(SHORTEST_EPOCH, math.isqrt(len(active)), SEARCH_GROWTH * so_far))
    shares = by_slowest_test(evidence, active, situation, length) * active
    return np.asarray(np.minimum(length * shares / shares.sum(), most))
