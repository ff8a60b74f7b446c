"""A log with one entry for each pull."""

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.claims import Reason
from stoprule.policies.core.details import Observed
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.replay.findings import Calendar, Cohort, Finding, Pulls, Stop
from stoprule.policies.replay.judgement import Judgement
from stoprule.policies.replay.replayer import Replay
from stoprule.policies.replay.split_checks import is_sorted, steady_stretch

SLICES = 20
"""A change of the split is looked for between this many parts of the log."""
GROWTH = 0.05
"""An epoch's least length, as a part of the pulls before it. Less dates an answer more finely, and takes longer."""
_SHUFFLED = "The log's length did not depend on its rewards. If means drifted, the claim is about their average."
_ORDERED = "The order is that of assignment, and no reward had a say in it."
_SORTED = WarningDetail(
    "sorted_rows",
    Severity.WARNING,
    "The rows run in order of arm or of outcome, which is no order of assignment.",
    "Export each user's time of assignment.",
)


def replay_pulls(design: Design, pulls: Pulls, seed: int, calendar: Calendar | None = None) -> Finding:
    """Fold the pulls in their order of assignment. Where that is unknown or not believable, they are shuffled."""
    rng, judgement = np.random.default_rng(seed), Judgement(design)
    # Sorting first makes the shuffle, and so the answer, the same however the file was sorted.
    covariates = () if pulls.covariates is None else (pulls.covariates,)
    order = rng.permutation(np.lexsort((*covariates, *pulls.metrics.values(), pulls.rewards, pulls.arms)))
    whole, replay = _cohort(design, pulls, order), Replay(design, rng)
    timed = _in_order(judgement, pulls, order)
    if timed is None and (calendar is None or calendar.so_far):
        while replay.pulls < len(order):
            _fold(replay, pulls, order[replay.pulls :][: replay.epoch_length(GROWTH)])
        if calendar and calendar.so_far:
            replay.fold(replay.nothing, closes=calendar.so_far(len(pulls.times) - 1))
        result, _ = judgement.conclude(replay.result(_SHUFFLED, Reason.LOG_ENDED), replay.adjusted, whole)
        rule = f"The evidence of the policy fixed, on the pulls shuffled with seed {seed}, so with no stopping time."
        return Finding(result, rule, None, whole, variance_removed=replay.variance_removed)

    reason = Reason.LOG_ENDED
    if timed is None:
        reason = Reason.NO_TIMES
    elif calendar is None:
        _fold_all(replay, judgement, pulls, timed)
    elif not _fold_periods(replay, judgement, pulls, timed, calendar):
        reason = Reason.NO_WHOLE_PERIOD
    result, stop = judgement.conclude(replay.result(_ORDERED, reason), replay.adjusted, whole)
    rule = "The evidence of the policy fixed, on the pulls in order of assignment."
    return Finding(result, rule, stop, whole, variance_removed=replay.variance_removed)


def _in_order(judgement: Judgement, pulls: Pulls, shuffled: Ints) -> Ints | None:
    """The pulls that can be used, in their order of assignment, if there is one to be believed."""
    if pulls.moments is None:
        return None
    timed = shuffled[np.argsort(pulls.moments[shuffled], kind="stable")]
    steady = _steady_pulls(judgement.design, pulls.arms[timed])
    if pulls.times and steady < len(timed):  # A shuffle would pass off a difference between times as one between arms.
        judgement.leave_out("pulls", pulls.times[pulls.moments[timed[steady]]], split_changed=True)
        return timed[:steady]
    if steady < len(timed) or is_sorted(pulls.rewards[timed]):
        judgement.warnings.append(_SORTED)
        return None
    return timed


def _fold_all(replay: Replay, judgement: Judgement, pulls: Pulls, order: Ints) -> None:
    assert pulls.moments is not None
    moments = np.sort(pulls.moments)
    while replay.pulls < len(order):
        epoch = order[replay.pulls :][: (length := replay.epoch_length(GROWTH))]
        _fold(replay, pulls, epoch, whole=len(epoch) == length)
        last = moments[replay.pulls - 1]  # Pulls that share a time have no order among them, so a stop is at its end.
        stop = Stop(int(moments.searchsorted(last, "right")), pulls.times[last] if pulls.times else None)
        judgement.note(replay.policy.verdict(), stop)


def _fold_periods(replay: Replay, judgement: Judgement, pulls: Pulls, order: Ints, calendar: Calendar) -> bool:
    """Whether there was a whole one."""
    assert pulls.moments is not None
    moments, any_closed = np.sort(pulls.moments), False
    usable = int(moments[len(order)]) if len(order) < len(moments) else int(moments[-1]) + 1
    for rank, periods in calendar.reads(usable).items():
        end = int(moments.searchsorted(rank, "right"))
        while (left := end - replay.pulls) > 0:
            length = replay.epoch_length(0)  # A remnant could miss an arm, so it joins the epoch before it.
            _fold(replay, pulls, order[replay.pulls :][: left if left < 2 * length else length])
        replay.fold(replay.nothing, closes=periods)
        judgement.note(replay.policy.verdict(), Stop(end, pulls.times[rank]))
        any_closed = True
    if replay.pulls < len(order):
        judgement.leave_out("pulls", pulls.times[moments[replay.pulls]], split_changed=False)
    return any_closed


def _fold(replay: Replay, pulls: Pulls, some: Ints, *, whole: bool = True) -> None:
    design, observed = replay.policy.design, {}
    if pulls.covariates is not None or replay.policy.evidence.is_gated:
        for track, _ in design.questions:
            values = pulls.rewards if track.metric is None else pulls.metrics[track.metric]
            known = some[~np.isnan(values[some])]
            covariates = np.full(len(known), np.nan) if pulls.covariates is None else pulls.covariates[known]
            observed[track] = Observed(pulls.arms[known], values[known], covariates)
    replay.fold(_cohort(design, pulls, some), whole=whole, observed=observed)


def _cohort(design: Design, pulls: Pulls, some: Ints) -> Cohort:
    def tally(values: Floats) -> Tally:
        known = some[~np.isnan(values[some])]
        return Tally.of(len(design.arms), pulls.arms[known], values[known])

    return Cohort(None, tally(pulls.rewards), {name: tally(values) for name, values in pulls.metrics.items()})


def _steady_pulls(design: Design, pulled: Ints) -> int:
    slices = np.array_split(pulled, SLICES)
    steady = steady_stretch(design, np.array([np.bincount(part, minlength=len(design.arms)) for part in slices]))
    return 0 if steady == SLICES and is_sorted(pulled) else sum(map(len, slices[:steady]))
