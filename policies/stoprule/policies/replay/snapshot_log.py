"""A log of cumulative snapshots, in which earlier users' rewards may still change.

The difference of two snapshots is then no cohort, and nothing can be bet on it. Each snapshot gets a fixed-sample test
of its own instead. Snapshot k has the level delta / (k (k+1)), and these add up to at most delta. So the answer of the
last one holds even if the log was ended because of how it looked.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stoprule.policies.certificate import Grounds
from stoprule.policies.core.claims import Reason
from stoprule.policies.core.epochs import Periods
from stoprule.policies.core.results import Guarantee, Outcome
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.replay.findings import Finding, Stop
from stoprule.policies.replay.judgement import Judgement, concluded, lacks_variance, missing_variance
from stoprule.policies.replay.logs import Calendar, Cohort
from stoprule.policies.replay.split_checks import split_warnings, steady_stretch
from stoprule.policies.replay.z_tests import measures_of, verdicts_on
from stoprule.policies.wording.assumptions import beyond_the_main, clipping, reward_assumptions

RULE = "Delta spent across cumulative snapshots: z-tests of snapshot k at delta / (k (k+1)). Asymptotic."
_ASSUMPTIONS = (
    "Arms were drawn at random, with one split throughout.",
    "Each snapshot's means are close to normal, and its time did not depend on the rewards.",
    "The claim is about the means as they stood at the snapshot. Later events may change them.",
)


def judge_snapshots(design: Design, snapshots: Sequence[Cohort], calendar: Calendar | None = None) -> Finding:
    """The answer of the last snapshot that can be tested. One whose variance is missing spends its level untested.

    If the log has whole periods, only the snapshots at their ends count.
    """
    judgement = Judgement(design)
    usable, ends = _usable(judgement, snapshots), calendar.ends if calendar else None
    if calendar and calendar.so_far and not any(rank < usable for rank in calendar.ends):
        ends = {rank: calendar.so_far(rank) for rank in range(usable)}
    ranks = [rank for rank in range(usable) if ends is None or rank in ends]
    if ends is not None and not judgement.split_changed and (after := max(ranks, default=-1) + 1) < len(snapshots):
        judgement.leave_out("snapshots", snapshots[after].time, split_changed=False)
    if missing := sum(lacks_variance(design, snapshots[rank]) for rank in ranks):
        problem = f"A variance is missing in {missing} of {len(ranks)} snapshots, and those are not tested."
        judgement.warnings.append(missing_variance(problem))

    used, periods, level = snapshots[-1], Periods(0), design.delta / 2
    reason = Reason.NO_VARIANCES if ranks else Reason.LOG_ENDED if ends is None else Reason.NO_WHOLE_PERIOD
    result = _grounds(design, used).abandon(reason)
    for k, rank in enumerate(ranks, 1):
        periods += ends[rank] if ends else Periods(0)
        if not lacks_variance(design, snapshots[rank]):
            used, level = snapshots[rank], design.delta / (k * (k + 1))
            verdict, findings = verdicts_on(design, used, level)
            dated = partial(_dated, periods)
            result = concluded(
                _grounds(design, used), verdict and dated(verdict), map(dated, findings), Reason.LOG_ENDED
            )
            judgement.note(None if result.outcome is Outcome.INCONCLUSIVE else verdict, Stop(result.pulls, used.time))
    whole = snapshots[-1]
    result, stop = judgement.conclude(result, used.tally.mean, whole, split_warnings(design, whole.count))
    stop = stop if stop and stop.time else None
    return Finding(result, RULE, stop, whole, *measures_of(design, used, level), missing)


def _dated(periods: Periods, verdict: Verdict) -> Verdict:
    claim = replace(verdict.claim, periods=periods.count, start_time=periods.start, end_time=periods.end)
    return replace(verdict, claim=claim)


def _usable(judgement: Judgement, snapshots: Sequence[Cohort]) -> int:
    """How many come before any change of the split. Two changes can cancel in the counts, and bias the means."""
    added = np.diff(np.array([snapshot.tally.count for snapshot in snapshots]), axis=0, prepend=0)
    if len(falls := np.flatnonzero((added < 0).any(axis=1))):
        message = f"A count falls at {snapshots[falls[0]].time}, which a cumulative count should not."
        judgement.warnings.append(WarningDetail("count_falls", Severity.WARNING, message, "Check the export."))
        added[falls] = 0  # The other snapshots can still show a change of the split.
    if (usable := steady_stretch(judgement.design, added)) < len(snapshots):
        judgement.leave_out("snapshots", snapshots[usable].time, split_changed=True)
    return usable


def _grounds(design: Design, snapshot: Cohort) -> Grounds:
    main, *others = ([*reward_assumptions(own), *clipping(own)] for own in (design, *design.guardrails.values()))
    assumptions = (*main, *beyond_the_main(design, main, others), *_ASSUMPTIONS)
    pulls = int(snapshot.tally.count.sum())
    return Grounds(design, snapshot.tally, pulls, Guarantee.ASYMPTOTIC, assumptions, "snapshots", 2)
