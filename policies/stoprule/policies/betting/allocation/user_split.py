"""The allocation of `fixed`: the user's own split, among the arms that are not retired or announced."""

import numpy as np

from stoprule.policies.betting.allocation.epoch_length import joint_length
from stoprule.policies.betting.allocation.period_shares import fitted
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.core.epochs import Plan, Situation


def user_plan(evidence: JointEvidence, situation: Situation) -> Plan | None:
    weights = np.ones(len(situation.retired)) if situation.weights is None else situation.weights
    shares = weights * ~situation.retired
    shares[[each.arm for each in evidence.announced if each.arm != evidence.design.shared_control]] = 0
    if not shares.any() or (situation.retired.any() and evidence.is_blocked(situation.retired)):
        return None
    return fitted(evidence, Plan(shares / float(shares.sum()), joint_length(evidence, situation)), situation)
