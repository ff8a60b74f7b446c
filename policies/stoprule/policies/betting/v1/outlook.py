"""How near an answer is."""

import numpy as np

from stoprule.policies.betting.v1.bar_tests import ABOVE, BELOW, BarTests
from stoprule.policies.betting.v1.best_tests import BestTests
from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.readings import Outlook
from stoprule.policies.policy import Verdict


def of(tests: BarTests | BestTests, split: Floats | None) -> Outlook:
    """`split` is the user's, if the policy follows one."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        match tests:
            case BarTests():
                return _bar(tests, split)
            case BestTests():
                return _best(tests, split)


def has_faded(tests: BarTests | BestTests, verdict: Verdict) -> bool:
    """Whether a test behind the verdict has since lost all that it won. Its rejection stands, as of that time."""
    now = tests.wealths.now
    match tests:
        case BarTests() if verdict.arm is None:
            return bool((now[BELOW, tests.candidates] < 0).any())
        case BarTests():
            return bool(now[ABOVE, verdict.arm] < 0)
        case BestTests():
            answer = np.array([verdict.arm])
            return bool((np.delete(now[tests.rows(answer)], answer) < 0).any())


def _bar(tests: BarTests, split: Floats | None) -> Outlook:
    arms = np.flatnonzero(tests.candidates)
    threshold = np.array([tests.wealths.above_threshold[arms], np.full(len(arms), tests.below_threshold)])
    peak, now = tests.wealths.peak[:, arms], tests.wealths.now[:, arms]
    now = np.where(peak >= threshold, peak, now)
    legs = tests.legs(arms)
    needs = _needs(tests.rule, tests.nulls, legs, threshold - now)
    if split is None:  # One arm can have all the traffic, or all can share the control's.
        to_arm = (np.sqrt(needs[:, ABOVE]).sum(axis=0) ** 2).min()
        to_none = (np.sqrt(needs[0, BELOW].sum()) + np.sqrt(needs[1:, BELOW].max(initial=0))) ** 2
    else:
        pulls = np.where(needs > 0, needs / split[legs], 0).sum(axis=0)
        to_arm, to_none = pulls[ABOVE].min(), pulls[BELOW].max()
    fractions = now / threshold
    return Outlook(float(fractions[ABOVE].max()), float(fractions[BELOW].min()), _finite(min(to_arm, to_none)))


def _best(tests: BestTests, split: Floats | None) -> Outlook:
    everyone = np.arange(len(tests.design.arms))
    leaders = tests.strongest(everyone >= 0)
    peak, now = (wealth[tests.rows(leaders)] for wealth in (tests.wealths.peak, tests.wealths.now))
    now = np.where(peak >= tests.threshold, peak, now)
    now[np.arange(len(leaders)), leaders] = np.inf
    arms = np.delete(everyone, leaders[0])
    legs = np.array([arms, np.full_like(arms, leaders[0])])[:, None]
    needs = _needs(tests.rule, tests.nulls, legs, tests.threshold - now[0, arms])[:, -1]
    if split is None:
        pulls = (np.sqrt(needs[0].sum()) + np.sqrt(needs[1].max())) ** 2
    else:
        pulls = np.where(needs > 0, needs / split[legs[:, 0]], 0).sum(axis=0).max()
    return Outlook(float(now.min(axis=1).max() / tests.threshold), None, _finite(pulls))


def _needs(rule: Rule, nulls: Nulls, legs: Ints, nats: Floats) -> Floats:
    """By leg, kind and test: the pulls that the leg would need if the other leg's mean were known."""
    totals, variance = rule.past.totals, nulls.weights**2 * rule.variance[legs]
    level = totals.count @ totals.mean / max(rule.seen, 1)
    means = (
        totals.mean if len(legs) == 1 else level + rule.past.edge - totals.count @ rule.past.edge / max(rule.seen, 1)
    )
    # An arm that looks level with its null is taken to be a standard error away, so the estimate stays finite.
    error = np.sqrt((variance / np.maximum(totals.count[legs], 1)).sum(axis=0))
    excess = nulls.excess(means[legs])
    gap = np.where(excess > 0, np.hypot(excess, error), np.maximum(excess + error, 0))
    needs = np.where(rule.ready[legs], 2 * variance * (nats + 0.5) / gap**2, np.inf)  # A warm-up's end is unknown.
    return np.where(nats > 0, needs, 0)


def _finite(pulls: float) -> float | None:
    return float(pulls) if pulls < 1e18 else None
