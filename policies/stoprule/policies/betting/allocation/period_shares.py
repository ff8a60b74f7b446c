"""With a period: every pull weighs alike, so a small share is dear. The arms in play split the traffic evenly."""

import math
from dataclasses import replace

from stoprule.policies.betting.v2.evidence import PeriodTests, StandingBettor
from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.epochs import Plan, Situation

FEWEST_EXPECTED = 10
"""The pulls that an epoch expects for its rarest arm. With fewer it may get none, which wastes the epoch."""
FEWEST_EPOCHS = 14
"""In a period. Longer epochs would blur its days, whose means may differ, and shorter ones cost a fold each."""


def period_shares(tests: PeriodTests, situation: Situation) -> Floats | None:
    if tests.is_blocked(situation.retired):
        return None
    return even_shares(*tests.in_play(situation.retired))


def even_shares(arms: Bools, *bases: int | None) -> Floats:
    """An arm that all the others are measured against gets the square root of their number."""
    shares: Floats = arms.astype(float)
    shares[[base for base in bases if base is not None]] = math.sqrt(max(1, arms.sum()))
    return shares / float(shares.sum())


def fitted(policy: StandingBettor, plan: Plan, situation: Situation) -> Plan:
    """The plan, with a length that suits the period if there is one."""
    if not policy.design.period:
        return plan
    shortest = FEWEST_EXPECTED / max(plan.shares[plan.shares > 0].min(), policy.design.least_share)
    longest = (policy.rule.seen + situation.pending.sum()) / (policy.periods.count + 1) / FEWEST_EPOCHS
    return replace(plan, length=min(situation.limit, int(max(shortest, min(plan.length, longest)))))
