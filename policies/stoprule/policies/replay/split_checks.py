"""Signs that a log is not what random assignment with fixed weights leaves behind."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.published.parts.optimum import EDGE, bernoulli_kl
from stoprule.policies.replay.logs import Cohort, total

FALSE_ALARMS = 0.001
"""The greatest chance that a check of counts fails a sound log."""
_SLICES = 20
"""A sort, or a change of the split, is looked for between this many parts of a log of pulls."""
_FEWEST_EXPECTED = 50
"""With fewer pulls for an arm, the far tail of the chi-square distribution is not to be trusted."""


def design_shares(design: Design) -> Floats:
    return design.shares(design.weights or dict.fromkeys(design.arms, 1))


def split_warnings(design: Design, count: Ints) -> list[WarningDetail]:
    """The sample-ratio check. The whole log is looked at once, so it can be a chi-square test."""
    from scipy.special import chdtrc  # It is slow to import, and most commands do without.

    shares = design_shares(design)
    expected = shares * count.sum()
    if len(count) > 1 and expected.min() >= _FEWEST_EXPECTED:
        misfit = chdtrc(len(count) - 1, ((count - expected) ** 2 / expected).sum()) < FALSE_ALARMS
    else:
        misfit = _misfits(count[None], shares).any()
    if not misfit:
        return []
    arm = int(_surprise(count[None], shares).argmax())
    message = (
        f"The counts do not fit the weights: {design.arms[arm]!r} has {count[arm] / count.sum():.2%} of the pulls, and"
        f" its weight is {shares[arm]:.2%}."
    )
    remedy = "The weights are wrong or pulls were lost, so do not trust an answer."
    return [WarningDetail("sample_ratio_mismatch", Severity.CRITICAL, message, remedy)]


def steady_stretch(design: Design, counts: Ints) -> int:
    """How many of the first rows of counts ran under the weights, if the split changed. Otherwise, all of them."""
    if not counts.any() or not _misfits(counts, counts.sum(axis=0) / counts.sum()).any():
        return len(counts)
    return int(np.append(_misfits(counts, design_shares(design)), True).argmax())


def slices(sizes: Ints) -> Ints:
    """Where runs of times start that have about as many pulls each."""
    before = sizes.cumsum() - sizes
    return np.unique(before * _SLICES // sizes.sum(), return_index=True)[1]


def is_sorted(cohorts: Sequence[Cohort], *, by_arm: bool) -> bool:
    """Whether pulls that lie near each other are far more alike than chance or a drifting mean makes them.

    That shows a sort by outcome, or by arm.
    """
    starts = slices(np.array([cohort.size for cohort in cohorts])).tolist()
    parts = [total(cohorts[start:end]) for start, end in pairwise([*starts, len(cohorts)])]

    def squares(cohort: Cohort) -> float:
        if by_arm:
            return cohort.size - float(cohort.count @ (cohort.count / cohort.size))
        count, mean, spread = vars(cohort.tally).values()
        return float(spread.sum() + count @ (mean - count @ mean / max(count.sum(), 1)) ** 2)

    whole = total(parts)
    if whole.size <= len(parts) or squares(whole) <= 1e-20 * whole.size * float(np.abs(whole.tally.mean).max()) ** 2:
        return False
    within = sum(map(squares, parts)) / (whole.size - len(parts))
    return 1 - within * (whole.size - 1) / squares(whole) > max(0.25, 3.5 / math.sqrt(whole.size))


def _misfits(counts: Ints, shares: Floats) -> Bools:
    """For each row of counts. By Chernoff's bound, a surprise above s has probability at most 2 exp(-s)."""
    return np.asarray((_surprise(counts, shares) > math.log(2 * counts.size / FALSE_ALARMS)).any(axis=1))


def _surprise(counts: Ints, shares: Floats) -> Floats:
    pulls = counts.sum(axis=1, keepdims=True)
    seen, expected = (np.clip(part, EDGE, 1 - EDGE) for part in (counts / np.maximum(pulls, 1), shares))
    return np.asarray(pulls * bernoulli_kl(seen, expected))
