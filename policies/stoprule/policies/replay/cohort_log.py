"""A log with the sums of each time, where a time's pulls are new and their rewards are final."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.claims import Reason
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import Tails
from stoprule.policies.replay.findings import Finding, Stop
from stoprule.policies.replay.judgement import Judgement, annotated, lacks_variance, missing_variance
from stoprule.policies.replay.logs import Calendar, Cohort, joined, models_of, total
from stoprule.policies.replay.replayer import Replay
from stoprule.policies.replay.split_checks import slices, split_warnings, steady_stretch
from stoprule.policies.segments.warnings import segment_alarms

GROWTH = 0.05
"""An epoch's least length, as a part of the pulls before it. Less dates an answer more finely, and takes longer."""
_LARGEST_URN = 10**9
"""numpy draws without replacement from fewer items than this."""
_FIRST_PART, _PART_GROWTH = 25, 2
"""A binary cohort is taken in parts: at first this many pulls for each arm, and then this many times those so far."""
_ORDERED = "The order is that of assignment, and no reward had a say in it."


class Order(Enum):
    """What the cohorts are. Each has the words for its rule, and what it assumes."""

    PERIODS = "with each period as a cohort", "Each period holds other users, and their rewards are final."
    EPOCHS = "on the log's own epochs", _ORDERED
    SERVED = "on the epochs of the server, up to its answer", _ORDERED
    TIMES = "on the pulls in order of assignment", _ORDERED
    SHUFFLED = (
        "on the pulls shuffled with seed {seed}, so with no stopping time",
        "The log's length did not depend on its rewards. If means drifted, the claim is about their average.",
    )


def replay_cohorts(
    design: Design, cohorts: Sequence[Cohort], seed: int, calendar: Calendar | None = None, order: Order = Order.PERIODS
) -> Finding:
    """Fold the cohorts in order, up to the first whose variance is missing or whose split is another."""
    rng, judgement, reason = np.random.default_rng(seed), Judgement(design), Reason.LOG_ENDED
    adaptive, rows = cohorts[0].shares is not None, "rows" if order is Order.PERIODS else "pulls"
    usable = len(cohorts) if adaptive or order is Order.SHUFFLED else under_the_weights(design, cohorts, order)
    everything = total(cohorts)
    if usable < len(cohorts):
        judgement.leave_out(rows, cohorts[usable].time, split_changed=True)
    missing = [place for place, cohort in enumerate(cohorts) if lacks_variance(design, cohort)]
    if missing:  # Why it is missing may have to do with the rewards, so it is not safe to go on without the cohort.
        usable, reason = min(usable, missing[0]), Reason.MISSING_VARIANCE
        problem = f"A variance is missing in {len(missing)} of {len(cohorts)} periods. The log is used up to the first."
        judgement.warnings.append(missing_variance(problem))
    elif len(cohorts) == 1 and order is Order.PERIODS and not calendar and design.reward.tails is Tails.UNKNOWN:
        reason = Reason.ONE_COHORT
    ends = calendar.reads(usable) if calendar else {}
    if calendar and (closed := max(ends, default=-1) + 1) < usable:
        judgement.leave_out(rows, cohorts[closed].time, split_changed=False)
        usable, reason = closed, reason if closed else Reason.NO_WHOLE_PERIOD

    replay, (words, assumption) = Replay(design, rng), order.value
    rule, first, waiting, length, parted = f"The evidence of the policy fixed, {words}.", 0, 0, 0, False
    for rank, cohort in enumerate(cohorts[:usable]):
        if rank == first and order in (Order.TIMES, Order.SHUFFLED):
            length = replay.epoch_length(0 if calendar else GROWTH)
        waiting += cohort.size
        goes_on = rank + 1 < usable and rank not in ends
        if waiting < length and goes_on and cohort.shares is cohorts[rank + 1].shares:
            continue
        # Whoever ended the log within an epoch may have seen its rewards.
        whole = waiting >= length or goes_on or rank in ends or order is Order.SHUFFLED
        for part in _parts(design, epoch := joined(cohorts[first : rank + 1]), replay, rng):
            replay.fold(part, whole=whole)
            parted |= part is not epoch
        first, waiting = rank + 1, 0
        if rank in ends:
            replay.close(ends[rank])
        if order is not Order.SHUFFLED:
            judgement.note(replay.policy.verdict(), Stop(replay.pulls, cohort.time))
        # The pulls that were under way at a server's answer had no part in it. Far more of them show that it went on.
        if order is Order.SERVED and replay.policy.verdict() and 2 * replay.pulls >= everything.size:
            break
    if parted:
        rule += " Within a time, the pulls are shuffled with seed {seed}."
    drawn = "the probabilities in the log" if adaptive else "the weights given"
    result = annotated(replay.result(reason), assumptions=(f"Arms were drawn at random with {drawn}.", assumption))
    mismatch = replay.monitor.alarms() if adaptive else split_warnings(design, everything.count)
    if segments := replay.monitor.segments:
        mismatch = mismatch or segment_alarms(segments)
    result, stop = judgement.conclude(result, replay.monitor.main.means(), everything, mismatch)
    stop = stop if stop and (stop.time or order is not Order.PERIODS) else None
    return Finding(
        result, rule.format(seed=seed), stop, everything, *replay.measures(result), len(missing), replay.monitor
    )


def under_the_weights(design: Design, cohorts: Sequence[Cohort], order: Order) -> int:
    """How many of the first cohorts come before any change of the split. A short time shows little by itself."""
    counts = np.array([cohort.count for cohort in cohorts])
    starts = np.arange(len(cohorts)) if order is Order.PERIODS else slices(counts.sum(axis=1))
    return int(np.append(starts, len(cohorts))[steady_stretch(design, np.add.reduceat(counts, starts))])


def _parts(design: Design, cohort: Cohort, replay: Replay, rng: np.random.Generator) -> Iterator[Cohort]:
    """Binary counts give back every pull. Short epochs let the bets learn the rates and the leader; one would not.

    Which metrics a user had together is unknown, and need not be known: no test reads two of them.
    """
    left = cohort.count
    ones = {
        track: np.rint(left * cohort.tallies[track].mean).astype(np.int64)
        for track, model in models_of(design).items()
        if model.is_binary and (cohort.tallies[track].count == left).all()
    }
    divisible = cohort.shares is None and not cohort.pulls and all(track in ones for track, _ in design.questions)
    while (
        divisible and (length := max(_FIRST_PART * len(left), _PART_GROWTH * replay.pulls)) < left.sum() < _LARGEST_URN
    ):
        count = rng.multivariate_hypergeometric(left, length)
        hits = {track: rng.hypergeometric(own, left - own, count) for track, own in ones.items()}
        left, ones = left - count, {track: own - hits[track] for track, own in ones.items()}
        none = dict.fromkeys(models_of(design), Tally.empty(len(left)))
        yield Cohort(cohort.time, count, none | {track: _binary(count, own) for track, own in hits.items()})
    if left is not cohort.count:  # The last part has all of the metrics that could not be divided, and the segments.
        rest = {track: _binary(left, own) for track, own in ones.items()}
        yield replace(cohort, count=left, tallies={**cohort.tallies, **rest})
    elif left.any():
        yield cohort


def _binary(count: Ints, hits: Ints) -> Tally:
    mean = hits / np.maximum(count, 1)
    return Tally(count, mean, (count - hits) * mean)
