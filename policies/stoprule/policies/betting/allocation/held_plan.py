"""When an answer only waits at the gate or for fresh evidence, the pulls go to the arms that it waits for."""

import math

import numpy as np

from stoprule.policies.betting.allocation.epoch_length import MOST_GROWTH, SHORTEST_EPOCH
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.core.epochs import Plan, Situation


def held_plan(evidence: JointEvidence, situation: Situation) -> Plan:
    """An arm that the others are measured against gets the square root of their number."""
    held, answer = evidence.held, evidence.answer
    base = answer.arm if answer and evidence.field else evidence.design.shared_control
    shares = held.astype(float)
    if base is not None and held[base]:
        shares[base] = math.sqrt(max(1, held.sum() - 1))
    # Fresh evidence has everything to learn. With long epochs, the next drift could come before it has placed a bet.
    youngest = (evidence.fresh and evidence.fresh.evidence) or evidence.main
    pulls = youngest.bets.known.past.totals.count[held].sum() + situation.pending[held].sum()
    length = max(SHORTEST_EPOCH * int(np.count_nonzero(held)), int(MOST_GROWTH * pulls))
    return Plan(shares / shares.sum(), min(situation.limit, length))
