"""How near an answer is."""

from collections.abc import Sequence

import numpy as np

from stoprule.policies.betting.bets.base import Estimates
from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.betting.tests.table import ABOVE, BELOW, Table
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.readings import Outlook

_FAR = 10
"""It stands for an untested pass or failure, which is infinite and fits no chart."""


def outlook_of(evidence: JointEvidence, split: Floats | None) -> Outlook:
    """`split` is the user's, if the policy follows one."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        parts = [
            _bar(part.tests, split) if isinstance(part.tests, BarTests) else _best(part.tests, split)
            for part in evidence.parts
        ]
    return _joint(evidence.table, parts) if len(parts) > 1 else parts[0]


def _joint(table: Table, parts: Sequence[Outlook]) -> Outlook:
    """An answer waits for its slowest test. Each test goes by its statistic over its threshold."""
    fractions = np.stack([rows.statistic / rows.threshold for rows in table.bars.values()], axis=1)
    untested = np.isinf(table.margins) & np.isinf(table.margins[BELOW])  # A control passes or fails its own bar.
    above, below = np.where(untested, np.maximum(table.margins, 0), fractions)
    towards, out, candidates = above.min(axis=0), below.max(axis=0), table.design.candidates
    if field := table.field:  # Each other arm must be put out, or be held off by the answer's own bets.
        others = np.maximum(field.statistic[: len(out)] / field.threshold, out)
        np.fill_diagonal(others, np.inf)
        towards = np.minimum(towards, others.min(axis=1))
    pulls = max((part.pulls for part in parts if part.pulls is not None), default=None)
    return Outlook(min(float(towards[candidates].max()), _FAR), min(float(out[candidates].min()), _FAR), pulls)


def _bar(tests: BarTests, split: Floats | None) -> Outlook:
    arms = np.flatnonzero(tests.candidates)
    threshold = tests.thresholds[:, arms]
    peak, now = tests.wealths.peak[:, arms], tests.wealths.now[:, arms]
    now = np.where(peak >= threshold, peak, now)
    legs = tests.legs(arms)
    needs = _needs(tests.bets.known, tests.nulls, legs, threshold - now)
    if split is None:  # One arm can have all the traffic, or all can share the control's.
        to_arm = (np.sqrt(needs[:, ABOVE]).sum(axis=0) ** 2).min()
        to_none = (np.sqrt(needs[0, BELOW].sum()) + np.sqrt(needs[1:, BELOW].max(initial=0))) ** 2
    else:
        pulls = np.where(needs > 0, needs / split[legs], 0).sum(axis=0)
        to_arm, to_none = pulls[ABOVE].min(), pulls[BELOW].max()
    fractions = now / threshold
    return Outlook(float(fractions[ABOVE].max()), float(fractions[BELOW].min()), _finite(min(to_arm, to_none)))


def _best(tests: FieldTests, split: Floats | None) -> Outlook:
    everyone = np.arange(len(tests.design.arms))
    leaders = tests.strongest(everyone >= 0)
    peak, now = (wealth[tests.seats(leaders)] for wealth in (tests.wealths.peak, tests.wealths.now))
    now = np.where(peak >= tests.threshold, peak, now)
    now[np.arange(len(leaders)), leaders] = np.inf
    arms = np.delete(everyone, leaders[0])
    legs = np.array([arms, np.full_like(arms, leaders[0])])[:, None]
    needs = _needs(tests.bets.known, tests.nulls, legs, tests.threshold - now[0, arms])[:, -1]
    if split is None:
        pulls = (np.sqrt(needs[0].sum()) + np.sqrt(needs[1].max())) ** 2
    else:
        pulls = np.where(needs > 0, needs / split[legs[:, 0]], 0).sum(axis=0).max()
    return Outlook(float(now.min(axis=1).max() / tests.threshold), None, _finite(pulls))


def _needs(known: Estimates, nulls: Nulls, legs: Ints, nats: Floats) -> Floats:
    """By leg, kind and test: the pulls that the leg would need if the other leg's mean were known."""
    totals, variance = known.past.totals, nulls.weights**2 * known.variance[legs]
    level = totals.count @ totals.mean / max(known.seen, 1)
    means = (
        totals.mean if len(legs) == 1 else level + known.past.edge - totals.count @ known.past.edge / max(known.seen, 1)
    )
    # An arm that looks level with its null is taken to be a standard error away, so the estimate stays finite.
    error = np.sqrt((variance / np.maximum(totals.count[legs], 1)).sum(axis=0))
    excess = nulls.excess(means[legs])
    gap = np.where(excess > 0, np.hypot(excess, error), np.maximum(excess + error, 0))
    needs = np.where(known.ready[legs], 2 * variance * (nats + 0.5) / gap**2, np.inf)  # A warm-up's end is unknown.
    return np.where(nats > 0, needs, 0)


def _finite(pulls: float) -> float | None:
    return float(pulls) if pulls < 1e18 else None
