"""Copies of the evidence that have also taken in the early rewards. They steer and forecast, and never answer."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np

from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.track_evidence import TrackEvidence
from stoprule.policies.core.epochs import Epoch, Situation, Tally
from stoprule.policies.core.tracks import MAIN
from stoprule.policies.core.verdicts import Announced

TRUSTS = (0.8, 0.5, 0.3, 0.15, 0.05)
"""The parts of the early rewards that are tried in turn. A copy that has its answer has nothing left to plan, though
the real one may yet need more pulls, so one that knows less goes on in its place."""


def provisional(evidence: JointEvidence, situation: Situation) -> Iterator[tuple[JointEvidence, Situation, int]]:
    """The copies that have no answer yet, each with its situation and the pulls that it has taken in."""
    if not (early := situation.early) or not evidence.version.traits.uses_early_rewards:
        return
    for trust in TRUSTS:
        count = (trust * early.count).astype(np.int64)
        if not count.any():
            return
        designs = evidence.design, *(part.design for part in evidence.parts)
        evidence.moved()
        shared = {id(part): part for part in (*designs, evidence.announced)}
        copy = deepcopy(evidence, shared | {id(evidence.fresh): None})
        tally = Tally(count, early.mean * (count > 0), early.squares * count / np.maximum(early.count, 1))
        for part in copy.on(MAIN):
            _take_in(part, tally)
        copy.moved()
        for finding in copy.findings():  # The pending pulls will probably certify it, so it needs no more.
            if not evidence.table.passed[finding.arm]:
                copy.announce(Announced(finding, 0, 0))
        if not copy.verdict():
            pending = np.maximum(situation.pending - count, 0)
            yield copy, replace(situation, pending=pending, early=None), int(count.sum())


def _take_in(part: TrackEvidence, tally: Tally) -> None:
    """It learns before it bets, as many small epochs would have let it. That is what no real evidence may do."""
    before, tally = part.bets.known.past, replace(tally, mean=part.design.goal.sign * tally.mean)
    past = before.plus(tally)
    # One large epoch looks like a surprise to the variance, where many small ones would not.
    usual = 3 * past.totals.squares / np.sqrt(past.totals.count + 1)
    part.bets.learn(replace(past, surprise=np.minimum(past.surprise, np.maximum(before.surprise, usual))))
    part.tests.fold(Epoch(tally.count / tally.count.sum(), tally, np.zeros_like(tally.count)))
