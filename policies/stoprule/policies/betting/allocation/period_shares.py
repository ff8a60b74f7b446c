"""With a period: every pull weighs alike, so a small share is dear. The arms in play start from even shares."""

import math
from dataclasses import replace

import numpy as np

from stoprule.policies.betting.allocation.period_steering import steered_shares
from stoprule.policies.betting.allocation.top_shares import top_shares
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.betting.tests.pairs import PairTests
from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.epochs import Plan, Situation

FEWEST_EXPECTED = 10
"""The pulls that an epoch expects for its rarest arm. With fewer it may get none, which wastes the epoch."""
SMALLEST_SEGMENT = 0.01
"""Epochs are lengthened for a segment down to this size. One with no traffic would otherwise stop all folding."""
FEWEST_EPOCHS = 14
"""In a period. Longer epochs would blur its days, whose means may differ, and shorter ones cost a fold each."""
STEERED_FOR_THE_TOP = 0.5
"""The part of the traffic that goes to the arms around the k-th place. More is quicker while they stay the same."""


def period_shares(evidence: JointEvidence, situation: Situation) -> Floats:
    """Only closed periods decide which arms are in play."""
    active, leader, field = evidence.in_play & ~situation.retired, None, evidence.field
    if field and evidence.design.wants_several:
        return _for_the_top(evidence, field, situation)
    if isinstance(field, PairTests) and field.notes and field.notes.periods.any():
        leader = _nearest_to_an_answer(field, active)
        active = field.challengers(np.array([leader]))[0] & active
    if evidence.version.steers_periods and (evidence.main.bets.known.seen or situation.early):
        return steered_shares(evidence, situation, active, leader)
    return _even_shares(active, leader, evidence.design.shared_control)


def fitted(evidence: JointEvidence, plan: Plan, situation: Situation) -> Plan:
    """The plan, with a length that suits the period if there is one."""
    design, main = evidence.design, evidence.main
    if not design.period:
        return plan
    shortest = FEWEST_EXPECTED / max(plan.shares[plan.shares > 0].min(), design.least_share)
    # Bets on unbounded rewards leave out an epoch that a leg missed, so a segment needs as many as the whole.
    sizes = (
        size for size, part in zip(evidence.sizes, evidence.parts, strict=True) if not part.design.reward.is_bounded
    )
    shortest /= max(min(sizes, default=1), SMALLEST_SEGMENT)
    longest = (main.bets.known.seen + situation.pending.sum()) / (main.periods.count + 1) / FEWEST_EPOCHS
    return replace(plan, length=min(situation.limit, int(max(shortest, min(plan.length, longest)))))


def _for_the_top(evidence: JointEvidence, field: FieldTests, situation: Situation) -> Floats:
    """A leader may yet be overtaken, so an arm leaves only once a runner-up has held it off as well."""
    closed, count, active = field.wealths.peak[:-1], evidence.design.count, ~situation.retired
    held, arms = closed >= field.threshold, np.flatnonzero(active)
    # The ranking has the running period's rewards in it, and those may not decide which tests that period counts for.
    wins = np.tanh((closed - closed.T)[np.ix_(arms, arms)] / field.threshold).sum(axis=1)
    leaders = arms[np.argsort(-wins, kind="stable")[:count]]
    needed = field.open_pairs(leaders, active).any(axis=0) | (held.sum(axis=0) <= count)
    needed[leaders] = True
    even = _even_shares(active & needed)
    if not evidence.main.bets.known.seen:
        return even
    steered = top_shares(evidence.so_far.field or field, replace(situation, retired=even == 0))
    return np.asarray((1 - STEERED_FOR_THE_TOP) * even + STEERED_FOR_THE_TOP * steered)


def _nearest_to_an_answer(field: PairTests, active: Bools) -> int:
    arms = np.flatnonzero(active)
    wealths = np.where(np.eye(len(arms), dtype=bool), np.inf, field.wealths.now[np.ix_(arms, arms)])
    return int(arms[np.argmax(wealths.min(axis=1))])


def _even_shares(arms: Bools, *bases: int | None) -> Floats:
    """An arm that all the others are measured against gets the square root of their number."""
    shares: Floats = arms.astype(float)
    shares[[base for base in bases if base is not None]] = math.sqrt(max(1, arms.sum()))
    return shares / float(shares.sum())
