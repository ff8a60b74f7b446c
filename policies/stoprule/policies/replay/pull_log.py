"""A log with one entry for each pull."""

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from stoprule.policies.replay.findings import Finding, Pulls, Stop
from stoprule.policies.replay.replayer import Replay
from stoprule.policies.replay.split_checks import is_sorted, split_warnings, steady_stretch

SLICES = 20
"""A change of the split is looked for between this many parts of the log."""
_SHUFFLED = "The log's length did not depend on its rewards. If means drifted, the claim is about their average."
_ORDERED = "The order is that of assignment, and no reward had a say in it."


def replay_pulls(design: Design, pulls: Pulls, seed: int) -> Finding:
    """Fold the pulls in their order of assignment. Where that is unknown or not believable, they are shuffled."""
    rng, arms = np.random.default_rng(seed), len(design.arms)
    # Sorting first makes the shuffle, and so the answer, the same however the file was sorted.
    order = rng.permutation(np.lexsort((pulls.rewards, pulls.arms)))

    def tally(some: Ints) -> Tally:
        return Tally.of(arms, pulls.arms[some], pulls.rewards[some])

    totals = tally(order)
    moments, usable, warnings = pulls.moments, len(order), split_warnings(design, totals.count)
    if moments is not None:
        timed = order[np.argsort(moments[order], kind="stable")]
        steady = _steady_pulls(design, pulls.arms[timed])
        if pulls.times and steady < usable:  # A shuffle would pass off a difference between times as one between arms.
            order, usable = timed, steady
            since = pulls.times[moments[timed[steady]]]
            warnings += (f"The split changes over time, so the pulls from {since} on are not used.",)
        elif steady < usable or is_sorted(pulls.rewards[timed]):
            moments = None
            warnings += ("The rows run in order of arm or of outcome, which is no order of assignment.",)
        else:
            order = timed

    replay, used = Replay(design, rng), 0
    while used < usable and not replay.answered:
        length = replay.epoch_length()
        epoch = order[used : min(used + length, usable)]
        replay.fold(tally(epoch), whole=len(epoch) == length)
        used += len(epoch)

    if moments is None:
        rule = f"The evidence of the policy fixed, on the pulls shuffled with seed {seed}, so with no stopping time."
        return Finding(replay.result(totals, _SHUFFLED, warnings), rule, None, totals, warnings)
    rule, stop, seen = "The evidence of the policy fixed, on the pulls in order of assignment.", None, totals
    if replay.answered:  # Pulls that share a time have no order among them, so the stop is at its end.
        last = moments[order[used - 1]]
        seen = tally(order[moments[order] <= last])
        stop = Stop(int(seen.count.sum()), pulls.times[last] if pulls.times else None)
    return Finding(replay.result(seen, _ORDERED, warnings), rule, stop, totals, warnings)


def _steady_pulls(design: Design, pulled: Ints) -> int:
    slices = np.array_split(pulled, SLICES)
    steady = steady_stretch(design, np.array([np.bincount(part, minlength=len(design.arms)) for part in slices]))
    return 0 if steady == SLICES and is_sorted(pulled) else sum(map(len, slices[:steady]))
