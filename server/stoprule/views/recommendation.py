"""What to do about an experiment now, why, and the command that does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.views import answers, commands, health, reasons, rollouts, timing
from stoprule.views.standings import Standings
from stoprule.wire.types.status import State, Status

_HOLDOUT = ("--holdout", "0.1")
_STALLING = {"no_rewards", "stuck_pull", "backlog_full", "many_expired", "constant_arm"}
"""Warnings that are not critical, and yet mean that waiting will not help."""


class Advice(StrEnum):
    SHIP = "ship"
    WEIGH = "weigh"
    """An arm is certified or shipped, and something that the claim does not cover speaks against it."""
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
    if harm := health.find(status, "rollout_harms"):
        return _roll_back(status, harm)
    if status.result and status.rollout and not (status.measuring and _fault(status)):
        return _after_rollout(status)
    if (fault := _fault(status)) and not (status.result and status.result.outcome is Outcome.CANCELLED):
        return _fix(status, fault)
    return _after_result(status, status.result) if status.result else _while_running(status)


def other_warnings(status: Status, advice: Recommendation) -> list[WarningDetail]:
    """Those that are not its reason."""
    return [warning for warning in health.warnings(status) if warning.message not in advice.reason]


def _roll_back(status: Status, harm: WarningDetail) -> Recommendation:
    control = answers.control_of(status.settings) or ""
    step = "To give everyone the control again", _command("rollout", status, control)
    metrics = [name for name in status.settings.metrics if quoted(name) in harm.message]
    reason = _joined(harm.message, rollouts.finding(status, metrics))
    return Recommendation(Advice.ROLL_BACK, f"Roll back to {quoted(control)}.", reason, *step)


def _fault(status: Status) -> WarningDetail | None:
    critical = [each for each in status.warning_details if each.severity is Severity.CRITICAL]
    stalling = [each for each in status.warning_details if each.code in _STALLING and not status.result]
    withheld = None if status.sample_ratio_alarm else health.find(status, "answer_withheld")
    return withheld or next(iter(critical + stalling), None)


def _fix(status: Status, fault: WarningDetail) -> Recommendation:
    headline, reason = "Fix the data first.", health.sentence(fault)
    if fault.code == "answer_withheld":
        headline, reason = "The answer is withheld. Fix the data first.", fault.text
    if status.result:
        step = "To keep the record before you run it again", _command("export", status)
    elif status.sample_ratio_alarm and timing.is_withheld(status):
        step = "It can give no answer now. To end it", _command("cancel", status)
    elif pull_id := health.blocking_pull(status):
        step = "If that reward will never come", _command("expire", status, str(pull_id))
    elif status.state is State.PAUSED:
        step = "It is paused. Once the data is fixed, to go on", _command("resume", status)
    elif timing.is_withheld(status):
        step = "Once the data is fixed, to wait for the result", _command("watch", status)
    else:
        step = "To take in no more users meanwhile", _command("pause", status)
    return Recommendation(Advice.FIX, headline, reason, *step)


def _after_result(status: Status, result: Result) -> Recommendation:
    standings, parts = Standings(status), result.certificate.claim_parts
    if result.outcome not in (Outcome.ARM, Outcome.NONE):
        stood = standings.so_far()
        reason = _joined(result.certificate.claim, stood and f"For what it is worth, {stood}.")
        step = "To see how much traffic an answer would take", "stoprule plan --help"
        return Recommendation(Advice.SHIP_NOTHING, "Ship nothing on this evidence.", reason, *step)
    if parts and parts.start_time and not parts.periods and not parts.steady:
        return _too_short(standings, result)
    if result.arm is not None and result.arm != answers.control_of(status.settings):
        return _ship(standings, result, result.arm)
    if result.arm is None:
        lead = reasons.nothing_qualifies(standings)
    else:
        lead = f"The answer is the control, {quoted(result.arm)}, so keep it."
    if status.measuring:
        step = "To end the split", _command("cancel", status)
    else:
        step = "To free its space, and keep the certificate", _command("prune", status)
    reason = _joined(lead, *reasons.losers(standings, result.arms))
    return Recommendation(Advice.SHIP_NOTHING, "Ship nothing.", reason, *step)


def _too_short(standings: Standings, result: Result) -> Recommendation:
    """An experiment on people may be read in its first minutes, or when its deadline or budget cuts a period short."""
    noun, stood = timing.period_noun(standings.status), standings.so_far(result.arm)
    found = "No arm qualifies" if result.arm is None else f"{quoted(result.arm)} qualifies"
    found = f"{len(result.arms):,} arms qualify" if len(result.arms) > 1 else found
    reason = _joined(stood and f"{stood}.", f"The traffic makes no whole {noun}, so other days may differ.")
    step = f"To keep the record before you run it for a whole {noun}", _command("export", standings.status)
    return Recommendation(Advice.RUN_LONGER, f"{found} so far, in less than a {noun}.", reason, *step)


def _ship(standings: Standings, result: Result, arm: str) -> Recommendation:
    status, name = standings.status, quoted(arm)
    harm, rival = reasons.harm(status, arm), reasons.rival(standings, arm)
    if harm:
        advice, headline = Advice.WEIGH, f"{name} harms some users. Ship it only if you accept that."
    elif rival is not None and standings.looks_better(rival, arm):
        advice, headline = Advice.WEIGH, f"{name} qualifies, but {quoted(rival)} may be better."
    else:
        among = f", which looks the best of the {len(result.arms):,} that are certified" if result.arms[1:] else ""
        proviso = ", if other days are alike" if answers.is_hasty(result) and not status.settings.steady else ""
        advice, headline = Advice.SHIP, f"Ship {name}{proviso or among}."
    doubt = None if rival is None else reasons.not_the_best(standings, rival)
    reason = _joined(harm, reasons.gain(standings, arm), doubt, *reasons.losers(standings, result.arms))
    control = answers.control_of(status.settings)
    holdout = _HOLDOUT if any(own.arm == control and not own.retired for own in status.arms) else ()
    purpose = "To roll it out with a holdout, which measures its lift afresh" if holdout else "To roll it out"
    if any(own.arm == arm and own.share == 1 for own in status.arms):
        purpose = f"Whoever asks stoprule for an arm gets this one already. {purpose}"
    return Recommendation(advice, headline, reason, purpose, _command("rollout", status, arm, flags=holdout))


def _after_rollout(status: Status) -> Recommendation:
    assert status.rollout
    arm, found = status.rollout.arm, rollouts.finding(status)
    if status.measuring:
        step = "To end the holdout", _command("cancel", status)
    else:
        step = "To keep the record", _command("export", status)
    if arm == answers.control_of(status.settings):
        reason = found or "The split has ended."
        return Recommendation(Advice.SHIP_NOTHING, f"Everyone gets the control, {quoted(arm)}.", reason, *step)
    harm, is_certified, helps = reasons.harm(status, arm), arm in status.certified, rollouts.helps(status)
    if found:
        advice = Advice.SHIP if helps else Advice.WAIT if status.measuring else Advice.WEIGH
    elif is_certified:
        advice, found = Advice.SHIP, reasons.gain(Standings(status), arm)
    else:
        advice, found = Advice.WEIGH, "The experiment did not certify it, and no holdout has measured it."
    reason = _joined(found, harm, rollouts.sentence(status))
    return Recommendation(Advice.WEIGH if harm else advice, f"{quoted(arm)} is shipped.", reason, *step)


def _while_running(status: Status) -> Recommendation:
    if status.state is State.PAUSED:
        reason = "No new users enter while it is paused."
        return Recommendation(Advice.WAIT, "Resume it, or cancel it.", reason, "To go on", _command("resume", status))
    step, standings = ("To wait for the result", _command("watch", status)), Standings(status)
    if status.traffic_stopped:
        return Recommendation(Advice.FIX, "Check why the traffic has stopped.", timing.last_activity(status), *step)
    served = (arm.arm for arm in status.arms if arm.share and not arm.retired)
    if unsafe := next(filter(standings.is_unsafe, served), None):
        step = (
            f"{quoted(unsafe)} has failed a guardrail. To take its users off it",
            _command("retire", status, unsafe, flags=["--now"]),
        )
    chances = status.forecast.arm_chances if status.forecast else {}
    stood = standings.so_far(max(chances, key=chances.__getitem__, default=None))
    said = [stood and f"So far {stood}.", timing.leaning(status), timing.likely_end(status)]
    reason = _joined(*(said if status.forecast else reversed(said)))  # With no forecast, the caution comes first.
    return Recommendation(Advice.WAIT, timing.headline(status), reason, *step)


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def _command(verb: str, status: Status, *more: str, flags: Sequence[str] = ()) -> str:
    return commands.command(verb, status.name, *more, flags=flags)
