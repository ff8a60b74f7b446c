"""With guardrails: pulls go to whichever test stands in the way, and none go to an arm that is out."""

from dataclasses import replace

import numpy as np

from stoprule.policies.betting.allocation.bar_shares import promise_of, shares_by_promise
from stoprule.policies.betting.allocation.best_shares import best_shares
from stoprule.policies.betting.allocation.period_shares import even_shares
from stoprule.policies.betting.v1.bar_tests import ABOVE
from stoprule.policies.betting.v2.guardrails import Guarded
from stoprule.policies.betting.v2.pair_tests import PairTests
from stoprule.policies.betting.v2.period_tests import PeriodBestTests
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Situation

CONTROL_TO_LEADER = 0.7
"""While the leader has a guardrail to pass, the control gets at least this part of its share. More settles the
guardrails sooner, and the race later."""


def guarded_shares(policy: Guarded, situation: Situation, length: int) -> Floats | None:
    if policy.is_blocked(situation.retired):
        return None
    active, control = policy.live & ~situation.retired, policy.design.shared_control
    if policy.design.period:
        leader = None
        if isinstance(policy.field, PeriodBestTests):
            active, leader = policy.field.in_play(~active)
        return even_shares(active, leader, control)
    passed = policy.fractions()[ABOVE] >= 1
    if policy.field:
        return _for_the_best(policy.field, active, passed.all(axis=0), control, situation)

    def slowest(arms: Ints) -> Floats:
        promises = np.array([promise_of(tests, arms) for _, tests in policy.bars])
        return np.asarray(np.where(passed[:, arms], promises.max(axis=0), promises).min(axis=0))

    return shares_by_promise(policy.bars[0][1], slowest, active, control, situation, length)


def _for_the_best(field: PairTests, active: Bools, safe: Bools, control: int | None, situation: Situation) -> Floats:
    leaders = field.strongest(active)
    shares = best_shares(field, replace(situation, retired=~active))
    if shares is None:  # An arm has held off all the others, so only its guardrails are left.
        leaders = leaders[~(field.challengers(leaders) & active).any(axis=1)]
        shares = 1.0 * (np.arange(len(active)) == leaders[0])
    if control is not None and not safe[leaders[0]]:
        shares[control] = max(shares[control], CONTROL_TO_LEADER * shares[leaders[0]])
    return shares / float(shares.sum())
