"""Taking the winner's bias off a certified arm's lift.

An excess of z standard errors is multiplied by 1 - 2 / z^2, or by 0 if that is negative. This is a rule of thumb and
not a bound. An arm whose true lift is well below the tolerance is certified only by luck, and stays overrated.
"""

from stoprule.policies.design.goals import Goal

BIAS = 2
"""Stopping adds about this many variances, over the excess itself, to an arm's excess over the bar."""


def corrected(lift: float, variance: float, goal: Goal) -> float:
    """The excess over the bar is what shrinks. Shrinking the lift itself would flatter an arm under `NoWorseThan`."""
    excess = goal.sign * lift - goal.margin
    if excess <= 0:
        return lift
    return lift - goal.sign * min(excess, BIAS * variance / excess)
