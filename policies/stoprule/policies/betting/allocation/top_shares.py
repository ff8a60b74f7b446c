"""For the top k: each pair of a likely leader and another arm gets the pulls that it takes to hold that arm off."""

import numpy as np

from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Situation

DRAWS = 8
"""The sets of leaders that are drawn from the posterior. More are steadier, and slower."""
SPREAD = 1.0
"""How widely they are drawn, in standard errors. More recovers sooner from a false leader, and wastes more pulls."""
MARKDOWN = 0.4
"""Any arm within the tolerance will do, so one is marked down by this part of it for each nat that it lacks."""
POWER = 0.8
"""Shares go by this power of the pulls that a pair needs. A lower one does not leave an unlucky arm waiting."""


def top_shares(tests: FieldTests, situation: Situation) -> Floats:
    ranking, known, active, count = tests.ranking, tests.bets.known, ~situation.retired, tests.design.count
    if not known.seen or not known.ready[active].all():
        return np.asarray(active / active.sum())
    goal, strong = tests.design.goal, tests.strongest(active)
    tolerance = goal.tolerance * (np.abs(known.centre[strong, None]) if goal.relative else 1)
    lacking = np.minimum(tests.threshold - tests.wealths.now[tests.seats(strong)], 4 * tests.threshold + 10)
    nats = tests.challengers(strong) * active * (lacking + 1)

    # The tolerance counts twice, which evens the shares among arms that may be tied.
    gap = np.maximum(ranking.score[strong, None] - ranking.score, 0) + 2 * tolerance
    doubt = 1 / (1 / ranking.variance + situation.pending / known.variance)
    cost = (known.variance[strong, None] + known.variance) / (gap * gap + doubt[strong, None] + doubt)
    needs = nats * np.maximum(cost, 1) ** POWER

    behind = np.delete(tolerance * nats, strong[:count], axis=1).max(axis=1, initial=0)
    noise = situation.rng.standard_normal((DRAWS, len(strong))) * SPREAD * np.sqrt(ranking.variance[strong])
    drawn = np.argsort(MARKDOWN * behind - ranking.score[strong] - noise, axis=1)[:, :count]
    shares = np.zeros(len(active))
    for rows in (np.arange(min(count, len(strong))), *drawn):
        own = needs[rows]
        own[:, strong[rows]] = 0
        wanted = np.linalg.norm(own, axis=0)
        wanted[strong[rows]] = np.linalg.norm(own, axis=1)
        shares += wanted / max(wanted.sum(), 1e-300)
    return np.asarray(shares / shares.sum() if shares.any() else active / active.sum())
