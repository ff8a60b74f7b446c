"""For the best arm: give each challenger of a likely leader the pulls that it takes to beat it."""

import numpy as np

from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Situation

DRAWS = 64
"""Draws from the posterior, to see how likely each strong arm is to lead. More are steadier, and slower."""
CHANCE_POWER = 0.7
"""Leaders are served by this power of their chances, which keeps the runner-up in play. A lower one recovers
sooner from a false leader, and wastes pulls beside a true one."""
MARKDOWN = 0.4
"""Any arm within the tolerance will do, so a leader is marked down by this part of it for each nat that it lacks.
More ends ties sooner, and may stay with an arm that is not good enough."""
EVENNESS = 0.4
"""With four arms, shares go by the pulls that a nat takes to the power 1 less this, so that an arm with an unlucky
start is not left waiting. With many arms that would cost too much, so it fades."""


def best_shares(tests: FieldTests, situation: Situation) -> Floats:
    ranking, known, active = tests.ranking, tests.bets.known, ~situation.retired
    leaders = tests.strongest(active)
    challengers = tests.challengers(leaders) & active
    unsettled = challengers.any(axis=0)
    if not known.seen or not known.ready[unsettled].any():
        return np.asarray(unsettled / unsettled.sum())

    goal = tests.design.goal
    tolerance = goal.tolerance * (np.abs(known.centre[leaders, None]) if goal.relative else 1)
    nats = challengers * np.minimum(tests.threshold - tests.wealths.now[tests.seats(leaders)], 4 * tests.threshold + 10)
    standing = ranking.score[leaders] - MARKDOWN * (tolerance * nats).max(axis=1)
    draws = situation.rng.standard_normal((DRAWS, len(leaders))) * np.sqrt(1.5 * ranking.variance[leaders])
    chances = np.bincount((standing + draws).argmax(axis=1), minlength=len(leaders))

    # The tolerance counts twice, which evens the shares among arms that may be tied.
    gap = np.maximum(ranking.score[leaders, None] - ranking.score, 0) + 2 * tolerance
    noise = known.variance[leaders, None] + known.variance
    doubt = 1 / (1 / ranking.variance + situation.pending / known.variance)
    cost = noise / (gap * gap + doubt[leaders, None] + doubt)
    shares = challengers * (nats + 1) * np.maximum(cost, 1) ** (1 - EVENNESS * (4 / len(active)) ** 0.25)
    shares[np.arange(len(leaders)), leaders] = np.linalg.norm(shares, axis=1)
    mixed: Floats = (chances**CHANCE_POWER / shares.sum(axis=1)) @ shares
    return mixed / float(mixed.sum())
