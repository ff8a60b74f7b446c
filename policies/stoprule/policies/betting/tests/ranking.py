"""Which arms look best. It steers bets and pulls, and no guarantee rests on it."""

import math
from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.bets.base import Estimates
from stoprule.policies.betting.tests.table import coarse
from stoprule.policies.core.arrays import Floats


@dataclass(frozen=True)
class Ranking:
    """A normal posterior for each arm's mean, up to a level that they share."""

    score: Floats
    variance: Floats


def rank(known: Estimates) -> Ranking:
    """The prior is the spread among the arms, so one of thousands does not lead on a single lucky reward."""
    count, edge = known.past.totals.count, known.past.edge
    seen = count > 0
    arms = int(seen.sum())
    if not arms:
        return Ranking(np.zeros(len(count)), known.variance)
    noise = known.variance / np.maximum(count, 1)
    edge = edge - edge @ seen / arms
    typical = noise @ seen / arms
    prior = max((edge * edge) @ seen / arms - typical, typical * 6 / math.sqrt(arms))
    trust, unit = seen * prior / (prior + noise), math.sqrt(prior)
    return Ranking(coarse(trust * edge / unit) * unit, np.where(seen, trust * noise, prior))
