"""A log with one tally for each period, where a period's pulls are new and their rewards are final."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import Tails
from stoprule.policies.replay.findings import Finding, Period, Stop
from stoprule.policies.replay.replayer import LOG_ENDED, Replay
from stoprule.policies.replay.split_checks import split_warnings, steady_stretch

_LARGEST_URN = 10**9
"""numpy draws without replacement from fewer items than this."""
_CLOSED = "Each period holds other users, and their rewards are final."


def replay_cohorts(design: Design, periods: Sequence[Period], seed: int) -> Finding:
    """Fold the periods in order, up to the first whose variance is missing or whose split is another."""
    rng = np.random.default_rng(seed)
    running = list(accumulate(period.tally for period in periods))
    warnings, reason = split_warnings(design, running[-1].count), LOG_ENDED
    usable = steady_stretch(design, np.array([period.tally.count for period in periods]))
    if usable < len(periods):
        warnings += (f"The split changes over time, so the periods from {periods[usable].time} on are not used.",)
    missing = [place for place, period in enumerate(periods) if np.isnan(period.tally.squares).any()]
    if missing:  # Why it is missing may have to do with the rewards, so it is not safe to go on without the period.
        usable, reason = min(usable, missing[0]), "a variance is missing"
        warnings += (
            f"A variance is missing in {len(missing)} of {len(periods)} periods. The log is used up to the first.",
        )
    elif len(periods) == 1 and design.reward.tails is Tails.UNKNOWN:
        reason = "one period only shows the variances; judge it as a cumulative snapshot"

    replay, rule = Replay(design, rng), "The evidence of the policy fixed, with each period as a cohort."
    if design.reward.is_binary:
        rule += f" Within a period, the pulls are shuffled with seed {seed}."
    stop, seen = None, running[-1]
    for period, so_far in zip(periods[:usable], running, strict=False):
        if design.reward.is_binary and period.tally.count.sum() < _LARGEST_URN:
            _fold_shuffled(replay, period.tally, rng)
        elif period.tally.count.any():
            replay.fold(period.tally)
        if replay.answered:
            stop, seen = Stop(int(so_far.count.sum()), period.time) if period.time else None, so_far
            break
    return Finding(replay.result(seen, _CLOSED, warnings, reason), rule, stop, running[-1], warnings, len(missing))


def _fold_shuffled(replay: Replay, tally: Tally, rng: np.random.Generator) -> None:
    """Binary counts give back every pull. Short epochs let the stakes learn the rates; one long one would not."""
    ones = np.rint(tally.count * tally.mean).astype(np.int64)
    urn = np.concatenate([ones, tally.count - ones])
    while urn.any() and not replay.answered:
        drawn = rng.multivariate_hypergeometric(urn, min(replay.epoch_length(), int(urn.sum())))
        urn -= drawn
        hits, misses = drawn.reshape(2, -1)
        mean = hits / np.maximum(hits + misses, 1)
        replay.fold(Tally(hits + misses, mean, misses * mean))
