"""What holds a running experiment up, or may. These run when a status is read, and load no policy's state."""

from typing import NamedTuple

from stoprule.policies.checks import broken_arms
from stoprule.policies.core.names import quoted
from stoprule.policies.wording import counting
from stoprule.policies.wording.claims import listed
from stoprule.server.machine.context import Context
from stoprule.server.machine.health.checks import INFO, WARNING, Checks, Found
from stoprule.server.machine.health.faults import SILENT_PULLS, counts_silence, no_main_reward
from stoprule.server.machine.identity import DAY
from stoprule.wire.types.replies import Wait, WaitReason


class Moment(NamedTuple):
    now: int
    wait: Wait | None
    """Why no pull is issued now, if none is."""


DELAYS = Checks[[Context, Moment]]()
_OVERTAKING, _OVERTAKING_EACH = 1_000, 20


@DELAYS.add("no_rewards")
def _no_rewards_yet(context: Context, moment: Moment) -> Found:
    """Once the evidence rests on the silence, it is a fault."""
    pulls, rewards = context.progress.pulls, context.progress.rewards
    if not rewards.observations and pulls.issued - rewards.released >= SILENT_PULLS:
        overdue = moment.now - (pulls.oldest_issued or moment.now) >= min(context.timetable.window // 4 or DAY, DAY)
        if (rewards.expired or overdue) and not counts_silence(context.settings, context.progress):
            yield WARNING, *no_main_reward(pulls.issued)


@DELAYS.add("stuck_pull")
def _stuck_pull(context: Context, moment: Moment) -> Found:
    pulls, epochs = context.progress.pulls, context.progress.epochs.open
    if context.timetable.window or not epochs or not epochs[0].pending:
        return
    if sum(epoch.drawn - epoch.pending for epoch in epochs) < _OVERTAKING:
        return
    for oldest in context.ledger.pulls.first_pending(max(epochs[0].first_id, pulls.oldest_id)):
        pull_id, number, issued = (int(oldest[name]) for name in ("id", "number", "issued"))
        later = pulls.issued - number + 1 - pulls.pending
        if later >= max(_OVERTAKING, pulls.pending * (1 if moment.now - issued >= DAY else _OVERTAKING_EACH)):
            yield (
                WARNING,
                f"Pull {pull_id} has no reward, though {later:,} later pulls are resolved."
                " They cannot count before it.",
                "Report it, release it or expire it. With a `window`, such pulls expire by themselves.",
                pull_id,
            )


@DELAYS.add("arm_looks_broken")
def _arm_looks_broken(context: Context, _: Moment) -> Found:
    if not (early := context.progress.rewards.early) or context.baseline is None:
        return
    arms, retired = context.settings.arms, context.progress.steering.retired
    limit = broken_arms.threshold(len(arms))
    if found := [quoted(arms[arm]) for arm, own in enumerate(early.suspicion) if own >= limit and arm not in retired]:
        how = "over twice" if context.settings.goal.minimize else "less than half"
        message = (
            f"Looks broken so far: {listed(found)}. At equal age, rewards come {how} as often as for the other arms."
            f" Chance alone ever raises this in at most {broken_arms.FALSE_ALARMS:.0%} of experiments."
        )
        remedy = "Check the arm, and retire it if it is broken. If its rewards only come later, the warning will end."
        yield WARNING, message, remedy


@DELAYS.add("may_never_end")
def _may_never_end(context: Context, _: Moment) -> Found:
    if not context.settings.goal.tolerance and context.settings.max_pulls is None and not context.settings.deadline:
        message = "With no tolerance, budget or deadline, this experiment may never end: a tie cannot be resolved."
        yield INFO, message, "Cancel it if it runs too long, or create it with a tolerance."


@DELAYS.add("wide_tolerance")
def _wide_tolerance(context: Context, _: Moment) -> Found:
    for caution in context.settings.goal.cautions():
        yield WARNING, caution, "Create it with a tolerance no larger than `by`."


@DELAYS.add("zero_weight")
def _zero_weight(context: Context, _: Moment) -> Found:
    retired = {context.settings.arms[arm] for arm in context.progress.steering.retired}
    for arm, weight in (context.weights or {}).items():
        if not weight and arm not in retired and not context.floors.get(arm):
            waits = "The claim covers that arm, so an answer may wait until it has traffic."
            message = f"The weight of {quoted(arm)} is 0. {waits}"
            yield WARNING, message, "Give it a weight."
            return


@DELAYS.add("answer_withheld")
def _answer_withheld(context: Context, _: Moment) -> Found:
    if context.progress.warnings.alarms and context.settings.heeds_faults:
        yield (
            WARNING,
            "Because of the sample-ratio mismatch, this experiment can only end inconclusive.",
            'Cancel it, mend the cause and start again. With `on_mismatch="warn"`, an answer is given all the same.',
        )
    elif withheld := context.progress.faults.withheld:
        yield WARNING, *counting.withheld(withheld.kinds)


@DELAYS.add("awaiting_min_duration")
def _awaiting_min_duration(context: Context, _: Moment) -> Found:
    if context.progress.standing.answered and not context.progress.faults.withheld:
        yield INFO, "The evidence is in. The result waits for the minimum duration.", "Keep the traffic going."


@DELAYS.add("expiry_held")
def _expiry_held(context: Context, _: Moment) -> Found:
    if context.progress.steering.hold_expiry:
        message = "Expiry is held, so no epoch with a missing reward is counted."
        yield WARNING, message, "Lift the hold once rewards have drained."


@DELAYS.add("short_budget")
def _short_budget(context: Context, _: Moment) -> Found:
    progress = context.progress
    if (left := context.budget_left) and (progress.pulls_left or 0) > 3 * left and 10 * progress.pulls.issued > left:
        message = f"The {left:,} pulls left in the budget are unlikely to be enough for an answer."
        yield WARNING, message, "Expect no answer, or start again with a larger budget or tolerance."


@DELAYS.add("backlog_full")
def _backlog_full(_: Context, moment: Moment) -> Found:
    if moment.wait and moment.wait.reason is WaitReason.BACKLOG:
        yield WARNING, moment.wait.message, "Resolve the oldest pulls, and new ones are issued."


@DELAYS.add("enrolment_ended")
def _enrolment_ended(_: Context, moment: Moment) -> Found:
    if moment.wait and moment.wait.reason not in (WaitReason.BACKLOG, WaitReason.PAUSED):
        yield INFO, moment.wait.message, "The result comes once every pull is resolved."
