"""The complexity measures of Li and Cheung (2026), against a bar, and of Chen, Li and Qiao (2017), for the best arm.

Both papers take rewards of unit variance and know no tolerance, so gaps are in units of sigma and ignore it.

Sigma is half the range, the given sigma, or the largest deviation. The lower bounds hold only up to a constant factor,
so they compare instances and are no count of pulls.
"""

import math
from collections.abc import Callable

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.design.goals import Contest
from stoprule.policies.planner.forecast import GapGroup, Measure
from stoprule.policies.planner.proposal import Proposal


def sigma(proposal: Proposal) -> float:
    reward = proposal.reward
    return reward.sigma if math.isfinite(reward.sigma) else float(proposal.deviations.max())


def measures_of(proposal: Proposal) -> tuple[tuple[Measure, ...], tuple[GapGroup, ...]]:
    match proposal.goal.contest:
        case Contest.BAR:
            return bar_measures(proposal), ()
        case Contest.FIELD:
            return best_arm_measures(proposal)


@np.errstate(divide="ignore", over="ignore")
def bar_measures(proposal: Proposal) -> tuple[Measure, ...]:
    """Equation 1, Theorem 5 and program 2. A control's mean is taken as known."""
    goal, means, control = proposal.goal, proposal.centres, proposal.design.control
    base = goal.base(proposal.design.arms, means)
    lead = goal.bar().gaps(means, base) / sigma(proposal)
    ranked = [arm for arm in np.argsort(-lead, kind="stable").tolist() if arm != control]
    lead, nats = lead[ranked], math.log(1 / proposal.delta)
    if not (good := int((lead > 0).sum())):
        total, absent = float((2 / lead**2).sum()), "No arm passes the bar."
        return (
            Measure("H", None, False, absent),
            Measure("H(j)", None, False, absent),
            Measure("H1-neg", total, False, "The sum of 2 / gap^2. It is infinite if an arm is on the bar."),
            Measure("lower bound", total * nats, True, "H1-neg log(1/delta)."),
            Measure("program", None, True, absent),
        )
    sums = np.array([(1 / np.maximum((lead[j] - lead) ** 2, lead**2)).sum() for j in range(good)])
    searches, proofs = sums / np.arange(1, good + 1), nats / lead[:good] ** 2
    names = [proposal.design.arms[arm] for arm in ranked]
    proved = f"Proved for delta below {min(1e-8, 1 / (64 * good**2)):.2g}."
    return (
        Measure("H", float(2 / lead[0] ** 2), False, "2 / gap^2 for the best arm."),
        *(
            Measure(f"H({j + 1})", float(search), False, f"The search for an arm as good as {names[j]!r}.")
            for j, search in enumerate(searches)
        ),
        Measure("H1-neg", None, False, "An arm passes the bar."),
        Measure(
            "lower bound",
            float((proofs + searches / math.log(good + 1) ** 2).min()),
            True,
            f"The least log(1/delta) / gap_j^2 + H(j) / log^2(m+1) over the m good arms. {proved}",
        ),
        Measure(
            "program",
            _program(proofs, sums),
            True,
            f"The optimum of the program behind it; the bound is 1/3200 of this. {proved}",
        ),
    )


@np.errstate(divide="ignore", over="ignore")
def best_arm_measures(proposal: Proposal) -> tuple[tuple[Measure, ...], tuple[GapGroup, ...]]:
    """Definition 1.7 and Theorem 1.12."""
    means, bar = proposal.centres, proposal.goal.bar()
    best, *others = np.argsort(-bar.sign * means, kind="stable").tolist()
    behind = np.abs(bar.gaps(means[others], means[best])) / sigma(proposal)
    total, entropy, groups = float((behind**-2).sum()), None, []
    if math.isfinite(total):
        # Without the nudge, rounding would put a gap of 0.55 - 0.3 in the group above that of 0.25.
        places, parts = np.floor(1e-9 - np.log2(behind)).astype(int), (behind.min() / behind) ** 2
        for k in np.unique(places).tolist():
            arms = tuple(proposal.design.arms[others[place]] for place in np.flatnonzero(places == k))
            groups.append(GapGroup(k, arms, float(parts[places == k].sum() / parts.sum())))
        entropy = sum(group.share * math.log(1 / group.share) for group in groups if group.share)
    bound = total * (math.log(1 / proposal.delta) + (entropy or 0))
    return (
        Measure("H", total, False, "The sum of 1 / gap^2. It is infinite if arms tie at the top."),
        Measure("gap entropy", entropy, False, "Of the gap groups' parts of H." if groups else "Arms tie at the top."),
        Measure("lower bound", bound, True, "H (log(1/delta) + gap entropy). Proved for delta below 0.01."),
    ), tuple(groups)


def _program(proofs: Floats, sums: Floats) -> float:
    """The least v that some chances p_j of answering arm j allow.

    They add up to 1/2, the sum of p_j proofs_j is at most v, and so is each p_j sums_j / (1 + log(1 / p_j)). For a
    given v, the last caps each p_j, and it is best to fill the cheapest proofs first. They come in that order.
    """
    if not 0 < (enough := max(proofs[0], sums[0])) < math.inf:
        return float(enough)

    def allows(log_v: Floats) -> Floats:
        v = np.exp(log_v)
        caps = np.exp(_least(lambda log_p: sums * np.exp(log_p) / (1 - log_p) - v, np.zeros(len(sums))))
        taken = np.diff(np.minimum(caps.cumsum(), 0.5), prepend=0)
        return np.asarray(min(caps.sum() - 0.5, 1 - taken[taken > 0] @ proofs[taken > 0] / v))

    return float(np.exp(_least(allows, np.log(enough))))


def _least(rising: Callable[[Floats], Floats], top: Floats) -> Floats:
    """Where a rising function reaches 0, between `top` - 64 and `top`."""
    for step in 64 / 2.0 ** np.arange(1, 41):
        top = np.where(rising(top - step) >= 0, top - step, top)
    return top
