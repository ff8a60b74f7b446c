"""Steering within a period, by all the rewards so far.

A day at a small share adds its whole variance to the average, and days near the floor lose the large stakes for good.
So a good part of the traffic stays even, and only an arm that looks broken is starved.
"""

import numpy as np

from stoprule.policies.betting.bets.base import Estimates
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.tests.ranking import rank
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Situation, Tally

STEERED = 0.75
"""The most that follows the arms' chances. More finds a good arm sooner, and "none" later after a false hope."""
DRAWS = 256
BROKEN_GAP, BROKEN_ERRORS = 0.5, 2.0
"""An arm looks broken if it trails by this part of the largest usual effect, with so many standard errors to spare."""
STARVED, SHUNNED = 0.1, 0.03
"""Its part of an even share, and the same while another arm is likely to be the answer, which then needs nothing of it.
Less spares users, and makes the answer slow if it needs that arm after all."""
LIKELY = 0.9


def steered_shares(evidence: JointEvidence, situation: Situation, active: Bools, leader: int | None) -> Floats:
    """`active` are the candidates in play, and `leader` is the one that closed periods have left them to catch."""
    known, control, so_far = _with_early(evidence, situation.early), evidence.design.shared_control, evidence.so_far
    means, errors = _posterior(evidence, known)
    draws = means + errors * situation.rng.standard_normal((DRAWS, len(means)))
    safe = active & ~so_far.table.out
    hopeful = safe if safe.any() else active
    if evidence.field:
        leader = int(np.argmax(np.where(hopeful, means, -np.inf))) if leader is None else leader
        active, base, sureness = active & (np.arange(len(active)) != leader), leader, 0.0
        # A challenger needs pulls in proportion to the chance that it is not yet held off.
        trailing = _excess(evidence, draws, base)[-1]
        wanted = active / (np.maximum(trailing.mean(axis=0), 0) ** 2 + trailing.var(axis=0) + errors**2)
        wanted = wanted / max(wanted.sum(), 1e-300) * STEERED / 2
    elif evidence.design.announces:
        # An arm that a whole period's end will probably settle leaves the steered part to those that it may not.
        base, sureness = evidence.design.control or 0, 0.0
        unsettled = active & ~so_far.table.out & ~so_far.table.passed
        wanted = STEERED * unsettled / max(unsettled.sum(), 1)
    else:
        base = evidence.design.control or 0
        ahead, behind = _excess(evidence, draws, base)
        best = np.where(hopeful, ahead, -np.inf).argmax(axis=1)
        chances = np.bincount(best[(ahead > behind)[np.arange(DRAWS), best]], minlength=len(means)) / DRAWS
        wanted, sureness = STEERED * chances, float(chances.sum())
    broken = active & _look_broken(evidence, known, base)
    sound = active & ~broken
    shares: Floats = sound * (wanted + (1 - wanted[sound].sum()) / max(sound.sum(), 1))
    bases = [arm for arm in dict.fromkeys((leader, control)) if arm is not None]
    if shares.any():
        shares[bases] = np.maximum(shares[bases], np.linalg.norm(np.delete(shares, bases)))
    else:
        shares[bases] = 1
    if not shares.any():  # Every arm is far below a threshold.
        return np.asarray(active / active.sum())
    broken[bases] = False
    starved = broken * (SHUNNED if sureness >= LIKELY else STARVED) / len(shares)
    return np.asarray(starved + (1 - starved.sum()) * shares / shares.sum())


def _with_early(evidence: JointEvidence, early: Tally | None) -> Estimates:
    bets = evidence.main.bets
    if not early:
        return bets.known
    return bets.estimate(
        bets.known.past.plus(Tally(early.count, evidence.design.goal.sign * early.mean, early.squares))
    )


def _posterior(evidence: JointEvidence, known: Estimates) -> tuple[Floats, Floats]:
    """Each arm's oriented mean, drawn towards the others', and its standard error."""
    ranking, totals = rank(known), known.past.totals
    level = totals.count @ (totals.mean - ranking.score) / max(known.seen, 1)
    return level + ranking.score, np.sqrt(ranking.variance)


def _excess(evidence: JointEvidence, means: Floats, base: int) -> Floats:
    """By kind of test, draw and arm: by how much these means break each of the goal's nulls."""
    nulls = evidence.main.tests.nulls
    legs = np.array([means, np.broadcast_to(means[:, [base]], means.shape)])[: len(nulls.weights)]
    return np.asarray((nulls.weights[..., None] * legs[:, None]).sum(axis=0) - nulls.bounds[..., None])


def _look_broken(evidence: JointEvidence, known: Estimates, base: int) -> Bools:
    tests, totals = evidence.main.tests, known.past.totals
    assert tests.average
    means = totals.mean if len(tests.nulls.weights) == 1 else _raw_level(known) + known.past.edge
    noise = known.variance / np.maximum(totals.count, 1e-9)
    legs: Ints = np.array([np.arange(len(means)), np.full(len(means), base)])[: len(tests.nulls.weights)]
    behind = _excess(evidence, means[None], base)[-1, 0] - BROKEN_ERRORS * np.sqrt(noise[legs].sum(axis=0))
    far = tests.average.largest_usual_gap(float(known.variance[base]))
    return np.asarray((behind >= BROKEN_GAP * far) & known.ready[legs].all(axis=0))


def _raw_level(known: Estimates) -> float:
    totals = known.past.totals
    return float(totals.count @ (totals.mean - known.past.edge)) / max(known.seen, 1)
