"""A log of cumulative snapshots, in which earlier users' rewards may still change.

The difference of two snapshots is then no cohort, and nothing can be bet on it. Each snapshot gets a fixed-sample test
of its own instead. Snapshot k has the level delta / (k (k+1)), and these add up to at most delta. So the answer of the
last one holds even if the log was ended because of how it looked.
"""

from collections.abc import Sequence

import numpy as np

from stoprule.policies.betting.v1 import claims
from stoprule.policies.betting.v2 import wording
from stoprule.policies.certificate import arm_counts, clipping, refutation
from stoprule.policies.core.epochs import Periods
from stoprule.policies.core.results import Certificate, Guarantee, Outcome, Result
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Verdict
from stoprule.policies.replay.findings import Cohort, Ends, Finding, Stop
from stoprule.policies.replay.joint_z_tests import JointTests
from stoprule.policies.replay.judgement import LOG_ENDED, NO_WHOLE_PERIOD, Judgement, lacks_variance, missing_variance
from stoprule.policies.replay.split_checks import steady_stretch
from stoprule.policies.replay.z_tests import verdict_on

RULE = "Delta spent across cumulative snapshots: z-tests of snapshot k at delta / (k (k+1)). Asymptotic."
_ASSUMPTIONS = (
    "Arms were drawn at random, with one split throughout.",
    "Each snapshot's means are close to normal, and its time did not depend on the rewards.",
    "The claim is about the means as they stood at the snapshot. Later events may change them.",
)


def judge_snapshots(design: Design, snapshots: Sequence[Cohort], ends: Ends | None = None) -> Finding:
    """The answer of the last snapshot that can be tested. One whose variance is missing spends its level untested.

    With a period, only the snapshots at the ends of periods count.
    """
    judgement = Judgement(design)
    ranks = [rank for rank in range(_usable(judgement, snapshots)) if ends is None or rank in ends]
    if ends is not None and not judgement.split_changed and (after := max(ranks, default=-1) + 1) < len(snapshots):
        judgement.leave_out("snapshots", snapshots[after].time, split_changed=False)
    if missing := sum(lacks_variance(design, snapshots[rank]) for rank in ranks):
        problem = f"A variance is missing in {missing} of {len(ranks)} snapshots, and those are not tested."
        judgement.warnings.append(missing_variance(problem))

    used, periods = snapshots[-1], Periods(0)
    reason = "every snapshot lacks a variance" if ranks else LOG_ENDED if ends is None else NO_WHOLE_PERIOD
    result = _result(design, used, None, f"Nothing is certified: {reason}.")
    for k, rank in enumerate(ranks, 1):
        periods += ends[rank] if ends else Periods(0)
        if not lacks_variance(design, snapshots[rank]):
            used = snapshots[rank]
            verdict, claim = _judge(design, used, design.delta / (k * (k + 1)), periods)
            result = _result(design, used, verdict, claim)
            judgement.note(verdict, Stop(result.pulls, used.time))
    result, stop = judgement.conclude(result, used, snapshots[-1])
    return Finding(result, RULE, stop if stop and stop.time else None, snapshots[-1], missing)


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


def _judge(design: Design, snapshot: Cohort, level: float, periods: Periods) -> tuple[Verdict | None, str]:
    """The answer and its claim."""
    joint = JointTests(design, snapshot, level) if design.guardrails else None
    if not (verdict := joint.verdict() if joint else verdict_on(design, snapshot.tally, level)):
        return None, f"Nothing is certified: {LOG_ENDED}."
    if reason := verdict.refutation or refutation(design, verdict, snapshot.tally):
        return None, f"Nothing is certified: {reason}."
    first, *rest = joint.claim(verdict.arm) if joint else [claims.claim(design, verdict.arm)]
    return verdict, " ".join([wording.on_average(first, periods) if design.period else first, *rest])


def _result(design: Design, snapshot: Cohort, verdict: Verdict | None, claim: str) -> Result:
    arm = design.arms[verdict.arm] if verdict and verdict.arm is not None else None
    outcome = Outcome.INCONCLUSIVE if not verdict else Outcome.NONE if arm is None else Outcome.ARM
    main = (*claims.reward_assumptions(design), *clipping(design))
    further = (
        wording.on_metric(name, sentence)
        for name, own in design.guardrails.items()
        for sentence in (*claims.reward_assumptions(own), *clipping(own))
        if sentence not in main
    )
    certificate = Certificate(
        claim=claim,
        delta=design.delta,
        guarantee=Guarantee.ASYMPTOTIC,
        evidence=verdict.evidence if verdict else (),
        counts=arm_counts(design, snapshot.tally),
        assumptions=(*main, *further, *_ASSUMPTIONS),
        policy="snapshots",
        policy_version=2,
    )
    return Result(outcome, arm, int(snapshot.tally.count.sum()), certificate)
