"""Against a threshold: `bar_shares`, but brisker where a few pulls can tell a good arm from the rest."""

import math
from functools import partial

import numpy as np

from stoprule.policies.betting.allocation.bar_shares import QUEUE_NATS, promise_of, shares_by_promise
from stoprule.policies.betting.allocation.epoch_length import epoch_length
from stoprule.policies.betting.bets.stakes import usual_weights
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.core.epochs import Plan, Situation

FEWEST_ARMS = 3
"""Fewer do not show where the usual arm lies."""
SHORT_QUEUE_NATS = 0.3
"""In place of QUEUE_NATS where the usual arm is plainly bad: a new arm then gets a pull or two, and not an epoch."""
BRISKEST, BRISK_PULLS = 2, 300
"""And for so many pulls its epochs are this short. Each costs a fold, and lets it drop an arm at once."""
FINISH, LAST_NATS = 4, 1.5
"""The shortest epoch once so few nats are needed. A longer one overshoots the answer."""


def search_plan(tests: BarTests, situation: Situation) -> Plan:
    brisk = tests.bets.known.seen < BRISK_PULLS and _are_mostly_bad(tests)
    least = BRISKEST if brisk else FINISH if tests.shortfall() < LAST_NATS else None
    # A fold's work grows with the arms.
    length = epoch_length(tests, situation, least and max(least, math.isqrt(len(situation.retired)) // 3))
    # The search goes by the usual weights. With more on large effects it would leave good arms too soon.
    promises = partial(promise_of, tests, prior=usual_weights(tests.design))
    active, queue_nats = tests.live & ~situation.retired, SHORT_QUEUE_NATS if brisk else QUEUE_NATS
    return Plan(shares_by_promise(tests, promises, active, None, situation, length, queue_nats), length)


def _are_mostly_bad(tests: BarTests) -> bool:
    """Whether all pulls but the most pulled arm's are together a standard error below the threshold."""
    known, goal = tests.bets.known, tests.design.goal
    count, excess = known.past.totals.count, known.past.totals.mean - goal.sign * (goal.threshold or 0)
    others = count * (np.arange(len(count)) != np.argmax(count))
    return bool(np.count_nonzero(others) >= FEWEST_ARMS and others @ excess < -np.sqrt(others @ known.variance))
