"""The fixed-sample tests of one cumulative snapshot."""

from statistics import NormalDist

import numpy as np

from stoprule.policies.betting.v1 import claims
from stoprule.policies.betting.v1.normal_bets import LONGEST_WARM_UP, SHORTEST_WARM_UP
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.results import Evidence
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Bar, Contest
from stoprule.policies.design.rewards import Tails
from stoprule.policies.policy import Verdict

SKEWED = 2.5
"""Against a threshold, the factor on the standard error of `Continuous` rewards whose deviation exceeds their mean.

Such rewards may be skewed, and a sample that lacks its largest ones then has too low a variance as well as too low a
mean. A higher factor withstands more skew, and needs a wider gap.
"""


def verdict_on(design: Design, tally: Tally, level: float) -> Verdict | None:
    match design.goal.contest:
        case Contest.BAR:
            return _bar_verdict(design, tally, level)
        case Contest.FIELD:
            return _best_verdict(design, tally, level)


def _best_verdict(design: Design, tally: Tally, level: float) -> Verdict | None:
    goal, arms = design.goal, np.arange(len(design.arms))
    # A wrong answer needs one of the other arms to pass its test against the best.
    leader, needed = int((goal.sign * tally.mean).argmax()), quantile(level / (len(arms) - 1))
    others = arms[arms != leader]
    below = -scores(design, tally, others, leader, goal.bar(tolerant=True), needed)
    if (below < needed).any():
        return None
    nulls = (claims.best(design, arm, leader) for arm in others)
    return Verdict(leader, tuple(Evidence(null, z, needed) for null, z in zip(nulls, below.tolist(), strict=True)))


def _bar_verdict(design: Design, tally: Tally, level: float) -> Verdict | None:
    goal, arms = design.goal, np.arange(len(design.arms))
    bar, tolerant = goal.bar(), goal.bar(tolerant=True)
    # With a good arm, a wrong answer is one of the other K - 1 or "none". Without one, it is one of all K.
    others, margin = arms[arms != design.control], goal.margin
    needed = quantile(level / max(2 * (len(others) - 1), 1))
    above = scores(design, tally, others, design.control, bar, needed)
    if above.max() >= needed:
        arm = int(others[above.argmax()])
        return Verdict(arm, (Evidence(claims.no_better(design, arm, margin), float(above.max()), needed),))
    needed = quantile(level / min(len(others), 2))
    below = -scores(design, tally, others, design.control, tolerant, needed)
    if (below < needed).any():
        return None
    nulls = (claims.better(design, arm, margin + goal.tolerance) for arm in others)
    return Verdict(None, tuple(Evidence(null, z, needed) for null, z in zip(nulls, below.tolist(), strict=True)))


def scores(design: Design, tally: Tally, arms: Ints, base: int | None, bar: Bar, needed: float) -> Floats:
    """By how many standard errors each arm is better than the bar. It is 0 where that cannot be judged."""
    noise = _variances(design, tally, needed) / np.maximum(tally.count, 1)
    noise[(tally.count < _fewest_rewards(design, tally)) | (noise <= 0)] = np.inf
    if design.goal.threshold is not None:
        mean, base_noise = design.goal.threshold, 0.0
        if design.reward.tails is Tails.UNKNOWN:  # No other arm's skew cancels this one's.
            noise[tally.squares > tally.count * tally.mean**2] *= SKEWED**2
    else:
        mean, base_noise = float(tally.mean[base]), bar.ratio**2 * float(noise[base])
    return np.asarray(bar.sign * (tally.mean[arms] - bar.over(mean)) / np.sqrt(noise[arms] + base_noise))


def _fewest_rewards(design: Design, tally: Tally) -> Floats | int:
    """An arm with fewer is not tested, since its mean may be far from normal."""
    if design.reward.tails is not Tails.UNKNOWN:
        return SHORTEST_WARM_UP
    # Rewards such as revenue are at least as skewed as their deviation is large beside their mean.
    with np.errstate(divide="ignore", invalid="ignore"):
        skew = np.nan_to_num(tally.squares / (tally.count * tally.mean**2))
    return np.asarray(SHORTEST_WARM_UP * np.clip(skew, 1, LONGEST_WARM_UP / SHORTEST_WARM_UP))


def _variances(design: Design, tally: Tally, z: float) -> Floats:
    """An arm whose large rewards came up short also seems to vary less, so each model errs on the wide side."""
    reward, count = design.reward, np.maximum(tally.count, 1)
    own = tally.squares / np.maximum(tally.count - 1, 1)
    match reward.tails:
        case Tails.SUB_GAUSSIAN:
            return np.full(len(design.arms), float(reward.sigma) ** 2)
        case Tails.UNKNOWN:
            return np.asarray(np.maximum(own, tally.squares.sum() / max(int(tally.count.sum()), 1)))
        case Tails.BOUNDED if reward.is_binary:  # Take the widest rate in Wilson's interval.
            rate, pull = np.minimum(tally.mean, 1 - tally.mean), z**2 / count
            rate = np.minimum((rate + pull / 2 + np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)) / (1 + pull), 0.5)
            return np.asarray(rate * (1 - rate))
        case Tails.BOUNDED:
            unseen = (reward.high - reward.low) * z / (2 * np.sqrt(count))
            return np.asarray((unseen + np.sqrt(unseen**2 + own)) ** 2)


def quantile(level: float) -> float:
    return -NormalDist().inv_cdf(level)
