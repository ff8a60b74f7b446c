"""What a certificate must say about how the service was used, and about the traffic that it covers."""

from collections.abc import Iterator
from datetime import timedelta

from stoprule.policies.core.names import quoted
from stoprule.policies.design.goals import Contest
from stoprule.policies.design.metrics import Combine
from stoprule.policies.policy import Policy
from stoprule.policies.wording.claims import listed
from stoprule.policies.wording.counting import duration
from stoprule.server.machine.context import Context
from stoprule.server.machine.identity import moment_of
from stoprule.server.machine.steering.records import Steering
from stoprule.wire.types.settings import Settings

_COMBINED: dict[str, str] = {Combine.FIRST: "the first reported", Combine.SUM: "the sum", Combine.MAX: "the greatest"}


def assumptions(context: Context, policy: Policy) -> Iterator[str]:
    settings, rewards = context.settings, context.progress.rewards
    if settings.seed is not None:
        yield "No other experiment on the same traffic has the same seed."
    if settings.window:
        yield from _of_window(context, settings.window)
    if rewards.released:
        yield f"Pulls released: {rewards.released:,}. That was independent of both arm and outcome."
    if rewards.expired_by_hand:
        taken = "No further reward would have come"
        if settings.missing in (None, "worst"):
            taken = "Each counts as the value least favourable to each test"
        yield f"Pulls expired by hand: {rewards.expired_by_hand:,}. {taken}."
    if settings.lease:
        yield "Whether and when a unit's exposure was reported is independent of both arm and outcome."
    if context.ledger.epochs.has_cohorts():
        yield "Each reported cohort was randomised with its weights, is closed, and shares no unit with another."
        if context.identity.traits.states_cohort_timing:
            yield "Whether and when a cohort was sent did not depend on its rewards."
        if any(settings.rules[name].reward.clip for name in settings.deciding):
            yield "Each cohort's values were clipped before they were added up."
    yield from _of_time(context)
    yield from _of_steering(settings, context.progress.steering, policy)


def _length(context: Context, span: timedelta) -> str:
    return str(span) if context.identity.traits.clock_lengths else duration(span)


def _of_window(context: Context, window: timedelta) -> Iterator[str]:
    settings = context.settings
    by_metric = {name: settings.rules[name] for name in settings.reported(settings.deciding)}
    for name, rules in by_metric.items():
        clipped = ", clipped to the range" if rules.combine == Combine.SUM and rules.reward.is_bounded else ""
        made = f"is {_COMBINED[rules.combine]} of those within {_length(context, window)} of the pull{clipped}."
        if name is None:
            yield f"A reward {made} One that did not say when it happened counts if it came before the pull expired."
        else:
            yield f"A value of {quoted(name)} {made}"
    if any(not isinstance(rules.missing, str) or rules.combine != Combine.FIRST for rules in by_metric.values()):
        yield "Every reward that happened within its window was reported before its pull expired."


def _of_time(context: Context) -> Iterator[str]:
    settings, clock, steering = context.settings, context.progress.clock, context.progress.steering
    if clock.stretch and clock.stretch.cut_short and not clock.awaits_periods:
        yield "The pulls ended before the minimum duration did, so the answer rests on a shorter stretch of traffic."
    if not (calendar := clock.calendar) or not settings.period:
        return
    if calendar.cohorts is not None:
        if calendar.cohorts_a_period:
            length = _length(context, settings.period / calendar.cohorts_a_period)
            yield f"Each cohort holds all the traffic of {length} from its time."
    elif calendar.paused is not None and calendar.paused < calendar.end_of(calendar.closed, context.timetable):
        yield (
            f"The experiment was paused within these periods, first at {moment_of(calendar.paused):%Y-%m-%d %H:%M} UTC."
            " The average leaves out the traffic of each pause, and no reward prompted one."
        )
    elif calendar.skipped:
        yield "The traffic stopped within these periods, and no reward prompted that."
    if calendar.restarts:
        yield "The periods started again, and the rewards until then did not prompt that."
    changed = steering.narrowed or 0 < steering.widest_traffic < context.traffic
    if changed and calendar.cohorts is None and not calendar.restarts:
        yield "The share of the traffic was changed. The average is over the pulls, so days with less of it weigh less."
    if settings.lease:
        wait = _length(context, settings.lease + settings.grace)
        yield f"An exposure counts in the period in which it was shown, which waited {wait} after its end for it."


def _of_steering(settings: Settings, steering: Steering, policy: Policy) -> Iterator[str]:
    if retired := [quoted(settings.arms[arm]) for arm in steering.retired]:
        yield f"The claim also covers the retired arms: {listed(retired)}."
        if policy.needs_whole_epochs:
            fate = "still counts" if settings.period else "is left out"
            yield f"An epoch that a retirement cut short {fate}. That epoch's rewards did not prompt it."
    if withdrawn := [quoted(settings.arms[arm]) for arm in steering.withdrawn]:
        note = f"Retired at once: {listed(withdrawn)}. Their pulls in the epochs then unfolded are left out."
        # Against a bar, a bet on one arm is the same whatever became of another.
        matters = settings.goal.contest is Contest.FIELD or settings.period
        yield f"{note} The rewards of those epochs did not prompt the retirement." if matters else note
    if settings.max_arms:
        yield f"The claim covers the {len(settings.named_arms):,} arms that were there by the end."
