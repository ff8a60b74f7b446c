"""With guardrails: pulls go to whichever test stands in the way, and none go to an arm that is out."""

from dataclasses import replace

import numpy as np

from stoprule.policies.betting.allocation.bar_shares import promise_of, shares_by_promise
from stoprule.policies.betting.allocation.best_shares import best_shares
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.betting.tests.table import ABOVE
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Situation

CONTROL_TO_LEADER = 0.7
"""While the leader has a guardrail to pass, the control gets at least this part of its share. More settles the
guardrails sooner, and the race later."""


def guarded_shares(evidence: JointEvidence, situation: Situation, length: int) -> Floats:
    table, control = evidence.table, evidence.design.shared_control
    active = table.live & ~situation.retired
    if evidence.field:
        return _for_the_best(evidence.field, active, table.passed, control, situation)
    return by_slowest_test(evidence, active, situation, length)


def by_slowest_test(evidence: JointEvidence, active: Bools, situation: Situation, length: int) -> Floats:
    """Against bars alone: an arm's promise is that of the slowest test that it has yet to pass."""
    table, control = evidence.table, evidence.design.shared_control
    bars = [part.tests for part in evidence.parts if isinstance(part.tests, BarTests)]

    def slowest(arms: Ints) -> Floats:
        promises = np.array([promise_of(tests, arms) for tests in bars])
        return np.asarray(np.where(table.margins[ABOVE][:, arms] >= 0, promises.max(axis=0), promises).min(axis=0))

    return shares_by_promise(bars[0], slowest, active, control, situation, length)


def _for_the_best(field: FieldTests, active: Bools, safe: Bools, control: int | None, situation: Situation) -> Floats:
    leaders = field.strongest(active)
    unopposed = ~(field.challengers(leaders) & active).any(axis=1)
    if unopposed.any():  # An arm has held off all the others, so only its guardrails are left.
        leaders = leaders[unopposed]
        shares = 1.0 * (np.arange(len(active)) == leaders[0])
    else:
        shares = best_shares(field, replace(situation, retired=~active))
    if control is not None and not safe[leaders[0]]:
        shares[control] = max(shares[control], CONTROL_TO_LEADER * shares[leaders[0]])
    return np.asarray(shares / shares.sum())
