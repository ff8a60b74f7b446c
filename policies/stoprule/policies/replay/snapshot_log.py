"""A log of cumulative snapshots, in which earlier users' rewards may still change.

The difference of two snapshots is then no cohort, and nothing can be bet on it. Each snapshot gets a fixed-sample test
of its own instead. Snapshot k has the level delta / (k (k+1)), and these add up to at most delta.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from stoprule.policies.betting.v1 import claims
from stoprule.policies.betting.v1.normal_bets import LONGEST_WARM_UP, SHORTEST_WARM_UP
from stoprule.policies.certificate import arm_counts, refutation
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.results import Certificate, Evidence, Guarantee, Outcome, Result
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Bar, Contest
from stoprule.policies.design.rewards import Tails
from stoprule.policies.policy import Verdict
from stoprule.policies.replay.findings import Finding, Period, Stop
from stoprule.policies.replay.replayer import LOG_ENDED
from stoprule.policies.replay.split_checks import split_warnings

RULE = "Delta spent across cumulative snapshots: z-tests of snapshot k at delta / (k (k+1)). Asymptotic."
_ASSUMPTIONS = (
    "Arms were drawn at random, with one split throughout.",
    "Each snapshot's means are close to normal, and its time did not depend on the rewards.",
    "The claim is about the means as they stood at the snapshot. Later events may change them.",
)


def judge_snapshots(design: Design, periods: Sequence[Period]) -> Finding:
    """The answer of the first snapshot that has one. One whose variance is missing spends its level untested."""
    last = periods[-1].tally
    known = [(k, period) for k, period in enumerate(periods, 1) if not np.isnan(period.tally.squares).any()]
    warnings, missing = split_warnings(design, last.count), len(periods) - len(known)
    if missing:
        warnings += (f"A variance is missing in {missing} of {len(periods)} snapshots, and those are not tested.",)
    if len(falls := np.flatnonzero((np.diff([period.tally.count for period in periods], axis=0) < 0).any(axis=1))):
        warnings += (f"A count falls at {periods[falls[0] + 1].time}, which a cumulative count should not.",)
    for k, period in known:
        if verdict := _verdict(design, period.tally, design.delta / (k * (k + 1))):
            if reason := refutation(design, verdict, period.tally):
                return Finding(_result(design, reason, period.tally, warnings), RULE, None, last, warnings, missing)
            result = _result(design, verdict, period.tally, warnings)
            return Finding(
                result, RULE, Stop(result.pulls, period.time) if period.time else None, last, warnings, missing
            )
    reason = LOG_ENDED if known else "every snapshot lacks a variance"
    return Finding(_result(design, reason, last, warnings), RULE, None, last, warnings, missing)


def _verdict(design: Design, tally: Tally, level: float) -> Verdict | None:
    match design.goal.contest:
        case Contest.BAR:
            return _bar_verdict(design, tally, level)
        case Contest.FIELD:
            return _best_verdict(design, tally, level)


def _best_verdict(design: Design, tally: Tally, level: float) -> Verdict | None:
    goal, arms = design.goal, np.arange(len(design.arms))
    # A wrong answer needs one of the other arms to pass its test against the best.
    leader, needed = int((goal.sign * tally.mean).argmax()), _quantile(level / (len(arms) - 1))
    others = arms[arms != leader]
    below = -_scores(design, tally, others, leader, goal.bar(tolerant=True), needed)
    if (below < needed).any():
        return None
    nulls = (claims.best(design, arm, leader) for arm in others)
    return Verdict(leader, tuple(Evidence(null, z, needed) for null, z in zip(nulls, below.tolist(), strict=True)))


def _bar_verdict(design: Design, tally: Tally, level: float) -> Verdict | None:
    goal, arms = design.goal, np.arange(len(design.arms))
    bar, tolerant = goal.bar(), goal.bar(tolerant=True)
    # With a good arm, a wrong answer is one of the other K - 1 or "none". Without one, it is one of all K.
    others, margin = arms[arms != design.control], goal.margin
    needed = _quantile(level / max(2 * (len(others) - 1), 1))
    above = _scores(design, tally, others, design.control, bar, needed)
    if above.max() >= needed:
        arm = int(others[above.argmax()])
        return Verdict(arm, (Evidence(claims.no_better(design, arm, margin), float(above.max()), needed),))
    needed = _quantile(level / min(len(others), 2))
    below = -_scores(design, tally, others, design.control, tolerant, needed)
    if (below < needed).any():
        return None
    nulls = (claims.better(design, arm, margin + goal.tolerance) for arm in others)
    return Verdict(None, tuple(Evidence(null, z, needed) for null, z in zip(nulls, below.tolist(), strict=True)))


def _scores(design: Design, tally: Tally, arms: Ints, base: int | None, bar: Bar, needed: float) -> Floats:
    """By how many standard errors each arm is better than the bar. It is 0 where that cannot be judged."""
    noise = _variances(design, tally, needed) / np.maximum(tally.count, 1)
    noise[(tally.count < _fewest_rewards(design, tally)) | (noise <= 0)] = np.inf
    if design.goal.threshold is not None:
        mean, base_noise = design.goal.threshold, 0.0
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


def _quantile(level: float) -> float:
    return -NormalDist().inv_cdf(level)


def _result(design: Design, verdict: Verdict | str, tally: Tally, warnings: tuple[str, ...]) -> Result:
    """From a verdict, or the reason why there is none."""
    if isinstance(verdict, str):
        outcome, arm, claim = Outcome.INCONCLUSIVE, None, f"Nothing is certified: {verdict}."
    else:
        outcome, arm = (Outcome.NONE, None) if verdict.arm is None else (Outcome.ARM, design.arms[verdict.arm])
        claim = claims.claim(design, verdict.arm)
    certificate = Certificate(
        claim=claim,
        delta=design.delta,
        guarantee=Guarantee.ASYMPTOTIC,
        evidence=() if isinstance(verdict, str) else verdict.evidence,
        counts=arm_counts(design, tally),
        assumptions=(*claims.reward_assumptions(design), *_ASSUMPTIONS),
        policy="snapshots",
        policy_version=1,
        warnings=warnings,
    )
    return Result(outcome, arm, int(tally.count.sum()), certificate)
