"""What to do about an experiment now, why, and the command that does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from stoprule.policies.core.names import quoted
from stoprule.policies.core.readings import Standing
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.segments.warnings import is_harm_of
from stoprule.policies.wording.claims import metric_name
from stoprule.views import answers, arms, commands, health, rollouts, timing
from stoprule.wire.types.status import State, Status

_STALLING = {"no_rewards", "stuck_pull", "backlog_full", "many_expired", "constant_arm"}
"""Warnings that are not critical, and yet mean that waiting will not help."""


class Advice(StrEnum):
    SHIP = "ship"
    SHIP_NOTHING = "ship-nothing"
    RUN_LONGER = "run-longer"
    WAIT = "wait"
    FIX = "fix"
    ROLL_BACK = "roll-back"


@dataclass(frozen=True)
class Recommendation:
    advice: Advice
    headline: str
    reason: str
    purpose: str
    """Of the command."""
    command: str


def recommend(status: Status) -> Recommendation:
    if harm := _harm(status):
        return _roll_back(status, harm)
    if status.result and status.rollout and not (status.measuring and _fault(status)):
        return _after_rollout(status)
    if (fault := _fault(status)) and not (status.result and status.result.outcome is Outcome.CANCELLED):
        return _fix(status, fault)
    return _after_result(status, status.result) if status.result else _while_running(status)


def other_warnings(status: Status, advice: Recommendation) -> list[WarningDetail]:
    """Those that are not its reason."""
    return [
        warning
        for warning in health.warnings(status)
        if advice.reason not in (health.sentence(warning), warning.message)
    ]


def _harm(status: Status) -> WarningDetail | None:
    return next((each for each in status.warning_details if each.code == "rollout_harms"), None)


def _roll_back(status: Status, harm: WarningDetail) -> Recommendation:
    control = answers.control_of(status.settings) or ""
    step = "To give everyone the control again", _command("rollout", status, control)
    return Recommendation(Advice.ROLL_BACK, f"Roll back to {quoted(control)}.", harm.message, *step)


def _fault(status: Status) -> WarningDetail | None:
    critical = [each for each in status.warning_details if each.severity is Severity.CRITICAL]
    stalling = [each for each in status.warning_details if each.code in _STALLING and not status.result]
    return next(iter(critical + stalling), None)


def _fix(status: Status, fault: WarningDetail) -> Recommendation:
    if status.result:
        step = "To keep the record before you run it again", _command("export", status)
    elif timing.is_withheld(status):
        step = "It can give no answer now. To end it", _command("cancel", status)
    elif status.wait and status.wait.blocking_pull_id:
        step = "If that reward will never come", _command("expire", status, str(status.wait.blocking_pull_id))
    else:
        step = "To take in no more users meanwhile", _command("pause", status)
    return Recommendation(Advice.FIX, "Fix the data first.", health.sentence(fault), *step)


def _after_result(status: Status, result: Result) -> Recommendation:
    reason, control = " ".join(answers.grounds(result) + _haste(status, result)), answers.control_of(status.settings)
    if _is_about_less_than_a_week(result):
        found = "No arm qualifies" if result.arm is None else f"{quoted(result.arm)} qualifies"
        found = f"{len(result.arms):,} arms qualify" if len(result.arms) > 1 else found
        step = "To keep the record before you run it for a whole week", _command("export", status)
        return Recommendation(Advice.RUN_LONGER, f"{found} so far, in less than a week.", reason, *step)
    if result.arm is not None and result.arm != control:
        holdout = ["--holdout", "0.1"] * (
            control is not None and not any(a.retired and a.arm == control for a in status.arms)
        )
        purpose = "To roll it out" + ", and measure its lift afresh" * bool(holdout)
        command = _command("rollout", status, result.arm, flags=holdout)
        if lift := arms.expected_lift(status):
            reason = f"Expect a lift of about {lift} on {metric_name(status.settings, None)}. {reason}"
        among = f", which looks the best of the {len(result.arms):,} that are certified" if result.arms[1:] else ""
        headline = f"Ship {quoted(result.arm)}{among}."
        if harm := next((each for each in status.warning_details if is_harm_of(each, result.arm)), None):
            headline = f"{quoted(result.arm)} harms some users. Ship it only if you accept that."
            reason = f"{harm.message} {reason}"
        return Recommendation(Advice.SHIP, headline, reason, purpose, command)
    if result.outcome not in (Outcome.ARM, Outcome.NONE):
        purpose = "To see how much traffic an answer would take"
        return Recommendation(
            Advice.SHIP_NOTHING, "Ship nothing on this evidence.", reason, purpose, "stoprule plan --help"
        )
    if status.measuring:
        step = "To end the split", _command("cancel", status)
    else:
        step = "To free its space, and keep the certificate", _command("prune", status)
    return Recommendation(Advice.SHIP_NOTHING, "Ship nothing.", reason, *step)


def _is_about_less_than_a_week(result: Result) -> bool:
    """An experiment on people may be read in its first minutes, or when its deadline or budget cuts a week short."""
    parts = result.certificate.claim_parts
    return bool(parts and parts.start_time and not parts.periods and not parts.steady)


def _haste(status: Status, result: Result) -> list[str]:
    """A quick answer is true of its own days, and no check can see the days that it missed."""
    parts, ran = result.certificate.claim_parts, (status.last_activity_time or status.create_time) - status.create_time
    if parts and parts.start_time and parts.end_time:
        ran = parts.end_time - parts.start_time
    is_steady = parts.steady if parts and parts.start_time else not status.settings.period
    if result.outcome not in (Outcome.ARM, Outcome.NONE) or not is_steady or ran >= timedelta(days=7):
        return []
    return ["It ran for less than a week, and other days may differ. For an answer about whole weeks, set a period."]


def _after_rollout(status: Status) -> Recommendation:
    assert status.rollout
    if status.measuring:
        step = "To end the holdout", _command("cancel", status)
    else:
        step = "To keep the record", _command("export", status)
    return Recommendation(Advice.SHIP, f"{quoted(status.rollout.arm)} is shipped.", rollouts.sentence(status), *step)


def _while_running(status: Status) -> Recommendation:
    if status.state is State.PAUSED:
        reason = "No new users enter while it is paused."
        return Recommendation(Advice.WAIT, "Resume it, or cancel it.", reason, "To go on", _command("resume", status))
    step = "To wait for the result", _command("watch", status)
    if status.traffic_stopped:
        return Recommendation(Advice.FIX, "Check why the traffic has stopped.", timing.last_activity(status), *step)
    guardrails = [*status.metrics.values(), *filter(None, [status.guardrail])]
    unsafe = (arm for own in guardrails for arm in own.arms if arm.standing is Standing.FAILED)
    if served := next((arm.arm for arm in unsafe if arm.share and not arm.retired), None):
        step = (
            f"{quoted(served)} has failed a guardrail. To take its users off it",
            _command("retire", status, served, flags=["--now"]),
        )
    return Recommendation(Advice.WAIT, timing.headline(status), timing.leaning(status), *step)


def _command(verb: str, status: Status, *more: str, flags: Sequence[str] = ()) -> str:
    return commands.command(verb, status.name, *more, flags=flags)
