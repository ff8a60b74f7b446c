"""A copy of a policy that has also folded the early rewards. It plans and forecasts, and never gives an answer."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import TypeVar

import numpy as np

from stoprule.policies.betting.v2.evidence import StandingBettor
from stoprule.policies.betting.v2.guardrails import Guarded
from stoprule.policies.betting.v2.residual_bets import ResidualRule
from stoprule.policies.betting.v2.residual_means import ResidualMeanRule
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Epoch, Plan, Situation, Tally
from stoprule.policies.core.readings import Prospects

P = TypeVar("P", bound=StandingBettor | Guarded)

TRUSTS = (0.8, 0.5, 0.3, 0.15, 0.05)
"""The parts of the early rewards that are tried in turn. A copy that has its answer has nothing left to plan, though
the real one may yet need more pulls, so one that knows less goes on in its place."""
SHORTER = 2
"""Epochs may be this many times shorter than the pending pulls would have them. More sends the answer a little sooner,
and leaves more epochs open, which every call writes."""
UNJUDGED, CATCHING_UP = 0.1, 1.0
"""An arm cannot be judged while its rewards are worth less than this part of its pulls. Such arms together then get so
many times the others' share. More is quicker if a late arm is the answer, and slower if it is not."""


def steered(policy: P, situation: Situation, blind: Plan | None) -> Plan | None:
    """The plan in the light of the early rewards. `blind` is the one without them."""
    if not blind or policy.design.period:  # A period's average needs every arm in play to keep its share.
        return blind
    for copy, theirs, _ in _copies(policy, situation):
        if plan := copy.plan(theirs):
            return Plan(
                _caught_up(plan.shares, copy, theirs), min(blind.length, max(plan.length, blind.length // SHORTER))
            )
    return blind


def foreseen(policy: P, situation: Situation, rehearse: Callable[[P, Situation], Prospects | None]) -> Prospects | None:
    for copy, theirs, taken in _copies(policy, situation):
        if prospects := rehearse(copy, theirs):
            return replace(prospects, pulls=prospects.pulls + taken)
    return rehearse(policy, situation)


def _caught_up(shares: Floats, copy: StandingBettor | Guarded, situation: Situation) -> Floats:
    """An arm that converts late has been starved, and cannot be judged for days. It makes up for what it missed."""
    known, control = _on_the_main_reward(copy)[0].rule.past.totals.count, copy.design.shared_control
    pulls = known + situation.pending
    late = (shares > 0) & (known < UNJUDGED * pulls) & (pulls < known.max())
    if not late.any():
        return shares
    shares = np.where(late, np.maximum(shares, CATCHING_UP * shares[~late].sum() / late.sum()), shares)
    if control is not None and copy.design.control is not None:
        shares[control] = max(shares[control], np.linalg.norm(np.delete(shares, control)))
    return np.asarray(shares / shares.sum())


def _copies(policy: P, situation: Situation) -> Iterator[tuple[P, Situation, int]]:
    """Those that have no answer yet, each with its situation and the pulls that it has taken in."""
    if not (early := situation.early):
        return
    for trust in TRUSTS:
        count = (trust * early.count).astype(np.int64)
        if not count.any():
            return
        copy = deepcopy(policy, {id(policy.design): policy.design})
        tally = Tally(count, early.mean * (count > 0), early.squares * count / np.maximum(early.count, 1))
        for part in _on_the_main_reward(copy):
            _take_in(part, tally)
        if not copy.verdict():
            pending = np.maximum(situation.pending - count, 0)
            yield copy, replace(situation, pending=pending, early=None), int(count.sum())


def _on_the_main_reward(policy: StandingBettor | Guarded) -> list[StandingBettor]:
    return [part for name, part in policy.parts if name is None] if isinstance(policy, Guarded) else [policy]


def _take_in(part: StandingBettor, tally: Tally) -> None:
    """It learns before it bets, as many small epochs would have let it. That is what no real evidence may do."""
    rule, tally = part.rule, replace(tally, mean=part.design.goal.sign * tally.mean)
    if isinstance(rule, ResidualRule | ResidualMeanRule):  # Early rewards come without their covariates.
        rule.adjustment = None
    past = rule.past.plus(tally)
    # One large epoch looks like a surprise to the variance, where many small ones would not.
    usual = 3 * past.totals.squares / np.sqrt(past.totals.count + 1)
    rule.learn(replace(past, surprise=np.minimum(past.surprise, np.maximum(rule.past.surprise, usual))))
    part.tests.fold(Epoch(tally.count / tally.count.sum(), tally, np.zeros_like(tally.count)))
