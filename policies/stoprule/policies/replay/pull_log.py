"""A log whose pulls have no known order."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from stoprule.policies.design.design import Design
from stoprule.policies.replay.cohort_log import GROWTH, Order, replay_cohorts
from stoprule.policies.replay.findings import Finding
from stoprule.policies.replay.logs import Calendar, Pulls


def replay_shuffled(design: Design, pulls: Pulls, seed: int, calendar: Calendar | None = None) -> Finding:
    """The pulls must be sorted by all their columns, so that the log's own order has no say in the shuffle.

    They all have one time, if there is a calendar.
    """
    count, ends = len(pulls.arms), [0]
    shuffled = pulls.rows(np.random.default_rng(seed).permutation(count))
    while ends[-1] < count:
        ends.append(ends[-1] + max(4, int(GROWTH * ends[-1]) + 1))
    parts = [shuffled.rows(slice(*span)) for span in pairwise(ends)]
    kept = not np.isnan(pulls.covariates).all()
    cohorts = [replace(part.summed(design), pulls=part if kept else None) for part in parts]
    last = Calendar({len(cohorts) - 1: calendar.reads(1)[0]}) if calendar else None
    return replay_cohorts(design, cohorts, seed, last, Order.SHUFFLED)
