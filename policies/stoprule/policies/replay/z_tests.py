"""The fixed-sample tests of one cumulative snapshot."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from stoprule.policies.betting.bets.tails import fewest_rewards
from stoprule.policies.betting.bets.variances import LONGEST_WARM_UP, SHORTEST_WARM_UP
from stoprule.policies.betting.decision import certified_arms, decide, decide_arm
from stoprule.policies.betting.tests.levels import Levels, joint_levels, several_levels
from stoprule.policies.betting.tests.table import BarRows, FieldRows, Table
from stoprule.policies.betting.versions import LATEST
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.claims import Reach
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import AboveThreshold, Bar, BeatsControl, Contest
from stoprule.policies.design.rewards import Tails
from stoprule.policies.replay.findings import Measures
from stoprule.policies.replay.logs import Cohort

SKEWED = 2.5
"""Against a threshold, the factor on the standard error of `Continuous` rewards whose deviation exceeds their mean.

Such rewards may be skewed, and a sample that lacks its largest ones then has too low a variance as well as too low a
mean. A higher factor withstands more skew, and needs a wider gap.
"""


def verdicts_on(design: Design, snapshot: Cohort, level: float) -> tuple[Verdict | None, list[Verdict]]:
    """The answer, and if that may be several arms against a bar, a verdict for each that is certified by itself."""
    rows = [_rows(design, own, snapshot.of(track), _levels(design, level)) for track, own in design.questions]
    by_mean = design.guardrails or design.goal.contest is Contest.FIELD
    table = Table(design, rows, design.goal.sign * snapshot.tally.mean if by_mean else None)
    unbounded = dict.fromkeys(track.metric for track, own in design.questions if own.reward.tails is Tails.UNKNOWN)
    reaches = tuple(Reach(LATEST.rarest, metric) for metric in unbounded) if LATEST.rarest else ()

    def means(track: Track) -> Floats:
        return snapshot.of(track).mean

    def reaching(verdict: Verdict) -> Verdict:
        return replace(verdict, claim=replace(verdict.claim, reaches=reaches))

    verdict = decide(table, means)
    findings = (decide_arm(table, means, arm) for arm in (certified_arms(table) if design.announces else ()))
    return verdict and reaching(verdict), [reaching(finding) for finding in findings if not finding.claim.reason]


def measures_of(design: Design, snapshot: Cohort, level: float) -> tuple[Measures, dict[Track, Measures]]:
    """Those of the goal and of the other tracks. Each end of an interval is a test at the level of the snapshot's."""
    z = _quantile(float(_levels(design, level).above))
    control, further = design.shared_control, dict(design.guardrails)
    for name, metric in design.metrics.items():
        goal = AboveThreshold(metric.reward.low) if control is None else BeatsControl(design.arms[control])
        further.setdefault(Track(name), design.alone(name, goal))
    main = _measures(design, snapshot.of(MAIN), z)
    return main, {track: _measures(own, snapshot.of(track), z) for track, own in further.items()}


def _measures(design: Design, tally: Tally, z: float) -> Measures:
    noise, mean, sides = _noise(design, tally, z), tally.mean, np.array([[-z], [0], [z]])

    def around(values: Floats, variances: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.where(sides == 0, values, values + sides * np.sqrt(variances))

    means = around(mean, noise)
    means = means.clip(design.reward.low, design.reward.high) if design.reward.is_bounded else means
    if (control := design.control) is None:
        return Measures(tally, means, None)
    if not design.goal.relative:
        return Measures(tally, means, around(mean - mean[control], noise + noise[control]))
    base = mean[control] if mean[control] > 0 else np.nan
    with np.errstate(invalid="ignore"):
        return Measures(tally, means, around(mean / base - 1, (noise + (mean / base) ** 2 * noise[control]) / base**2))


def _levels(design: Design, level: float) -> Levels:
    """With a good arm, a wrong answer is one of the other K - 1 or "none". Without one, it is one of all K.

    A wrong best arm needs one of the other arms to pass its test against the best.
    """
    others, count = int(design.candidates.sum()), design.count
    if design.guardrails:
        return several_levels(design, level) if design.wants_several else joint_levels(design, level)
    if design.wants_several:  # Each arm can be wrong in one way, or each pair of one in the top k and one outside.
        return Levels(level / others, level / others, level / count / max(others - count, 1))
    return Levels(level / max(2 * (others - 1), 1), level / min(others, 2), level / max(others - 1, 1))


def _rows(design: Design, own: Design, tally: Tally, levels: Levels) -> BarRows | FieldRows:
    goal, arms = own.goal, np.arange(len(own.arms))
    tolerant = goal.bar(tolerant=True)
    match goal.contest:
        case Contest.BAR:
            above, below = _quantile(float(levels.above)), _quantile(levels.below)
            passes = _scores(own, tally, own.control, goal.bar(), above)
            fails = -_scores(own, tally, own.control, tolerant, below)
            return BarRows(np.array([passes, fails]), np.repeat([[above], [below]], len(arms), axis=1))
        case Contest.FIELD:  # The leader may be unsafe, and then any arm may be the answer.
            answers = arms if design.guardrails else np.argsort(-goal.sign * tally.mean, kind="stable")[: design.count]
            needed = _quantile(levels.beaten)
            return FieldRows(answers, -np.array([_scores(own, tally, a, tolerant, needed) for a in answers]), needed)


def _scores(design: Design, tally: Tally, base: int | None, bar: Bar, needed: float) -> Floats:
    """By how many standard errors each arm is better than the bar. It is 0 where that cannot be judged."""
    noise = _noise(design, tally, needed)
    if design.goal.threshold is not None:
        mean, base_noise = design.goal.threshold, 0.0
    else:
        mean, base_noise = float(tally.mean[base]), bar.ratio**2 * float(noise[base])
    return np.asarray(bar.sign * (tally.mean - bar.over(mean)) / np.sqrt(noise + base_noise))


def _noise(design: Design, tally: Tally, z: float) -> Floats:
    """The variance of each arm's mean. It is infinite for an arm that cannot be judged."""
    noise = _variances(design, tally, z) / np.maximum(tally.count, 1)
    noise[(tally.count < _fewest_rewards(design, tally)) | ~(noise > 0)] = np.inf
    if design.goal.threshold is not None and design.reward.tails is Tails.UNKNOWN:  # No other arm's skew cancels it.
        noise[tally.squares > tally.count * tally.mean**2] *= SKEWED**2
    return noise


def _fewest_rewards(design: Design, tally: Tally) -> Floats | int:
    """An arm with fewer is not tested, since its mean may be far from normal, or may lack a rare reward."""
    if design.reward.tails is not Tails.UNKNOWN:
        return SHORTEST_WARM_UP
    # Rewards such as revenue are at least as skewed as their deviation is large beside their mean.
    with np.errstate(divide="ignore", invalid="ignore"):
        skew = np.nan_to_num(tally.squares / (tally.count * tally.mean**2))
    for_rare_ones = fewest_rewards(design, LATEST.rarest) if LATEST.rarest else SHORTEST_WARM_UP
    return np.asarray(np.maximum(SHORTEST_WARM_UP * skew.clip(1, LONGEST_WARM_UP / SHORTEST_WARM_UP), for_rare_ones))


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
