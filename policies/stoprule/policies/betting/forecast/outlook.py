"""How near an answer is."""

from collections.abc import Sequence
from dataclasses import replace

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
        if evidence.design.wants_several:
            return _top(evidence.field, split) if evidence.field else _several(evidence, split)
        parts = [
            _bar(part.tests, split) if isinstance(part.tests, BarTests) else _best(part.tests, split)
            for part in evidence.parts
        ]
    parts = [
        replace(own, pulls=own.pulls and own.pulls / size) for own, size in zip(parts, evidence.sizes, strict=True)
    ]
    return _joint(evidence.table, parts) if len(parts) > 1 else parts[0]


def _joint(table: Table, parts: Sequence[Outlook]) -> Outlook:
    """An answer waits for its slowest test."""
    (towards, out), candidates = _fractions(table), table.design.candidates
    if field := table.field:  # Each other arm must be put out, or be held off by the answer's own bets.
        others = np.maximum(field.statistic[: len(out)] / field.threshold, out)
        np.fill_diagonal(others, np.inf)
        towards = np.minimum(towards, others.min(axis=1))
    pulls = max((part.pulls for part in parts if part.pulls is not None), default=None)
    return Outlook(min(float(towards[candidates].max()), _FAR), min(float(out[candidates].min()), _FAR), pulls)


def _fractions(table: Table) -> tuple[Floats, Floats]:
    """How near each arm is to passing every bar, and to failing one. Each test goes by statistic over threshold."""
    fractions = np.stack([rows.statistic / rows.threshold for rows in table.bars.values()], axis=1)
    untested = np.isinf(table.margins) & np.isinf(table.margins[BELOW])  # A control passes or fails its own bar.
    above, below = np.where(untested, np.maximum(table.margins, 0), fractions)
    return above.min(axis=0), below.max(axis=0)


def _several(evidence: JointEvidence, split: Floats | None) -> Outlook:
    """It ends when enough arms have passed, or when all are settled."""
    design, announced = evidence.design, [each.arm for each in evidence.announced]
    bars = [part.tests for part in evidence.parts if isinstance(part.tests, BarTests)]
    costs = np.array([_alone(tests, split) / size for tests, size in zip(bars, evidence.sizes, strict=True)])
    towards, out = _fractions(evidence.table)
    to_pass, to_fail = costs[:, ABOVE].max(axis=0), costs[:, BELOW].min(axis=0)
    towards[announced], out[announced], to_pass[announced] = 1, 0, 0
    towards, out, to_pass, to_fail = (values[design.candidates] for values in (towards, out, to_pass, to_fail))
    together = np.sum if split is None else np.max
    progress, pulls = np.maximum(towards, out).min(), together(np.minimum(to_pass, to_fail))
    if design.count <= len(towards):
        progress = max(progress, np.sort(towards)[-design.count])
        pulls = min(pulls, together(np.sort(to_pass)[: design.count]))
    return Outlook(min(float(progress), _FAR), min(float(out.min()), _FAR), _finite(pulls))


def _alone(tests: BarTests, split: Floats | None) -> Floats:
    """By side and arm: the pulls that its test would take, with all the traffic or at the user's split."""
    arms = np.flatnonzero(tests.candidates)
    threshold, legs = tests.thresholds[:, arms], tests.legs(arms)
    threshold[np.isinf(threshold)] = tests.next_threshold
    nats = (threshold - tests.wealths.now[:, arms]) * (tests.wealths.peak[:, arms] < threshold)
    needs, pulls = _needs(tests.bets.known, tests.nulls, legs, nats), np.zeros(tests.wealths.now.shape)
    pulls[:, arms] = np.sqrt(needs).sum(axis=0) ** 2 if split is None else _at_split(needs, split[legs])
    if tests.control is not None:
        pulls[BELOW if tests.design.goal.admits_control else ABOVE, tests.control] = np.inf
    return pulls


def _top(tests: FieldTests, split: Floats | None) -> Outlook:
    leaders = tests.leaders(tests.opened)
    rows, arms = np.nonzero(tests.open_pairs(leaders, tests.opened))
    if not len(arms):
        return Outlook(1.0, None, 0.0)
    now, legs = tests.wealths.now[tests.seats(leaders)[rows], arms], np.array([arms, leaders[rows]])[:, None]
    needs = _needs(tests.bets.known, tests.nulls, legs, tests.threshold - now)
    most = np.zeros((2, len(tests.design.arms)))
    np.maximum.at(most, (np.arange(2)[:, None], legs[:, 0]), needs[:, 0])
    pulls = np.sqrt(most.sum(axis=1)).sum() ** 2 if split is None else _at_split(needs, split[legs]).max()
    return Outlook(float(now.min() / tests.threshold), None, _finite(pulls))


def _at_split(needs: Floats, shares: Floats) -> Floats:
    """Both are by leg."""
    return np.asarray(np.where(needs > 0, needs / shares, 0).sum(axis=0))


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
        pulls = _at_split(needs, split[legs])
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
        pulls = _at_split(needs, split[legs[:, 0]]).max()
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
