"""A log with one tally for each time, where a time's pulls are new and their rewards are final."""

from collections.abc import Iterator, Sequence

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.claims import Reason
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import Tails
from stoprule.policies.replay.findings import Calendar, Cohort, Finding, Stop
from stoprule.policies.replay.judgement import Judgement, lacks_variance, missing_variance
from stoprule.policies.replay.replayer import Replay
from stoprule.policies.replay.split_checks import steady_stretch

_LARGEST_URN = 10**9
"""numpy draws without replacement from fewer items than this."""
_FIRST_PART, _GROWTH = 25, 2
"""A binary cohort is taken in parts: at first this many pulls for each arm, and then this many times those so far."""
_CLOSED = "Each period holds other users, and their rewards are final."


def replay_cohorts(design: Design, cohorts: Sequence[Cohort], seed: int, calendar: Calendar | None = None) -> Finding:
    """Fold the cohorts in order, up to the first whose variance is missing or whose split is another."""
    rng, judgement, reason = np.random.default_rng(seed), Judgement(design), Reason.LOG_ENDED
    usable = steady_stretch(design, np.array([cohort.tally.count for cohort in cohorts]))
    if usable < len(cohorts):
        judgement.leave_out("periods", cohorts[usable].time, split_changed=True)
    missing = [place for place, cohort in enumerate(cohorts) if lacks_variance(design, cohort)]
    if missing:  # Why it is missing may have to do with the rewards, so it is not safe to go on without the cohort.
        usable, reason = min(usable, missing[0]), Reason.MISSING_VARIANCE
        problem = f"A variance is missing in {len(missing)} of {len(cohorts)} periods. The log is used up to the first."
        judgement.warnings.append(missing_variance(problem))
    elif len(cohorts) == 1 and not calendar and design.reward.tails is Tails.UNKNOWN:
        reason = Reason.ONE_COHORT
    ends = calendar.reads(usable) if calendar else {}
    if calendar and (closed := max(ends, default=-1) + 1) < usable:
        judgement.leave_out("rows", cohorts[closed].time, split_changed=False)
        usable, reason = closed, reason if closed else Reason.NO_WHOLE_PERIOD

    replay, rule = Replay(design, rng), "The evidence of the policy fixed, with each period as a cohort."
    if binary := all(own.reward.is_binary for own in (design, *design.guardrails.values())):
        rule += f" Within a period, the pulls are shuffled with seed {seed}."
    for rank, cohort in enumerate(cohorts[:usable]):
        if cohort.tally.count.any():
            for part in _parts(design, cohort, replay, rng) if binary else [cohort]:
                replay.fold(part)
        if rank in ends:
            replay.fold(replay.nothing, closes=ends[rank])
        judgement.note(replay.policy.verdict(), Stop(replay.pulls, cohort.time))
    whole = sum(cohorts[1:], cohorts[0])
    result, stop = judgement.conclude(replay.result(_CLOSED, reason), replay.used, whole)
    return Finding(result, rule, stop if stop and stop.time else None, whole, len(missing))


def _parts(design: Design, cohort: Cohort, replay: Replay, rng: np.random.Generator) -> Iterator[Cohort]:
    """Binary counts give back every pull. Short epochs let the bets learn the rates and the leader; one would not.

    Which metrics a user had together is unknown, and need not be known: no test reads two of them.
    """
    left = cohort.tally.count.copy()
    ones = {track.metric: np.rint(left * cohort.of(track).mean).astype(np.int64) for track, _ in design.questions}
    while left.any():
        length = max(_FIRST_PART * len(left), _GROWTH * replay.pulls)
        if length < left.sum() < _LARGEST_URN:
            count = rng.multivariate_hypergeometric(left, length)
            hits = {name: rng.hypergeometric(own, left - own, count) for name, own in ones.items()}
        else:
            count, hits = left, ones
        left, ones = left - count, {name: own - hits[name] for name, own in ones.items()}
        tallies = {name: _binary(count, own) for name, own in hits.items()}
        metrics = {name: tallies.get(name, none) for name, none in replay.nothing.metrics.items()}
        yield Cohort(cohort.time, tallies[None], metrics)


def _binary(count: Ints, hits: Ints) -> Tally:
    mean = hits / np.maximum(count, 1)
    return Tally(count, mean, (count - hits) * mean)
