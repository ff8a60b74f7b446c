"""The allocation of `auto`: each pull goes where it brings the answer closest."""

import numpy as np

from stoprule.policies.betting.allocation.bar_shares import bar_shares
from stoprule.policies.betting.allocation.best_shares import best_shares
from stoprule.policies.betting.allocation.epoch_length import joint_length
from stoprule.policies.betting.allocation.guarded_shares import guarded_shares
from stoprule.policies.betting.allocation.held_plan import held_plan
from stoprule.policies.betting.allocation.period_shares import fitted, period_shares
from stoprule.policies.betting.allocation.search_shares import search_plan
from stoprule.policies.betting.allocation.several_plan import several_plan
from stoprule.policies.betting.allocation.top_shares import top_shares
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.provisional import provisional
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Plan, Situation

SHORTER = 2
"""With early rewards, epochs may be this many times shorter than the pending pulls would have them. More sends the
answer a little sooner, and leaves more epochs open, which every call writes."""
UNJUDGED, CATCHING_UP = 0.1, 1.0
"""An arm cannot be judged while its rewards are worth less than this part of its pulls. Such arms together then get so
many times the others' share. More is quicker if a late arm is the answer, and slower if it is not."""


def adaptive_plan(evidence: JointEvidence, situation: Situation) -> Plan | None:
    folded = _by_folded(evidence, situation)
    if not folded or evidence.design.period or evidence.held.any():  # A period has its own way with early rewards.
        return folded
    for copy, theirs, _ in provisional(evidence, situation):
        if plan := _by_folded(copy, theirs):
            length = min(folded.length, max(plan.length, folded.length // SHORTER))
            return Plan(_caught_up(plan.shares, copy, theirs), length)
    return folded


def _by_folded(evidence: JointEvidence, situation: Situation) -> Plan | None:
    """The plan that goes by the folded epochs alone."""
    design, tests = evidence.design, evidence.main.tests
    if evidence.is_blocked(situation.retired):
        return None
    if evidence.held.any():
        return held_plan(evidence, situation)
    if design.announces and not design.period:
        return several_plan(evidence, situation)
    is_search = design.goal.threshold is not None and not design.period and not design.guardrails
    if is_search and evidence.version.brisk_search and isinstance(tests, BarTests):
        return search_plan(tests, situation)
    length = joint_length(evidence, situation)
    if design.period:
        return fitted(evidence, Plan(period_shares(evidence, situation), length), situation)
    if design.guardrails:
        return Plan(guarded_shares(evidence, situation, length), length)
    if isinstance(tests, BarTests):
        return Plan(bar_shares(tests, situation, length), length)
    if design.wants_several:
        return Plan(top_shares(tests, situation), length)
    return Plan(best_shares(tests, situation), length)


def _caught_up(shares: Floats, copy: JointEvidence, situation: Situation) -> Floats:
    """An arm that converts late has been starved, and cannot be judged for days. It makes up for what it missed."""
    known, control = copy.main.bets.known.past.totals.count, copy.design.control
    pulls = known + situation.pending
    late = (shares > 0) & (known < UNJUDGED * pulls) & (pulls < known.max())
    if not late.any():
        return shares
    shares = np.where(late, np.maximum(shares, CATCHING_UP * shares[~late].sum() / late.sum()), shares)
    if control is not None:
        shares[control] = max(shares[control], np.linalg.norm(np.delete(shares, control)))
    return np.asarray(shares / shares.sum())
