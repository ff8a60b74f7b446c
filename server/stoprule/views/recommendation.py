"""What to do about an experiment now, why, and the command that does it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.wording.claims import no_claim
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
    """Two or three sentences, and a command."""

    advice: Advice
    headline: str
    why: str
    more: str | None
    purpose: str
    """Of the command. It is a clause, which leads up to a colon."""
    command: str

    @property
    def reason(self) -> str:
        return f"{self.why} {self.more}" if self.more else self.why


def recommend(status: Status) -> Recommendation:
    if harm := health.find(status, "rollout_harms"):
        return _roll_back(status, harm)
    if (fault := _fault(status)) and (status.measuring or not status.rollout) and not _is_cancelled(status):
        return _fix(status, fault)
    if status.result and status.rollout:
        return _after_rollout(status, status.rollout.arm)
    return _after_result(status, status.result) if status.result else _while_running(status)


def other_warnings(status: Status, advice: Recommendation) -> list[WarningDetail]:
    """Those that are not its reason."""
    return [warning for warning in health.warnings(status) if warning.message not in advice.reason]


def _roll_back(status: Status, harm: WarningDetail) -> Recommendation:
    control = answers.control_of(status.settings) or ""
    step = "To give everyone the control again", _command("rollout", status, control)
    metrics = [name for name in status.settings.metrics if quoted(name) in harm.message]
    found = rollouts.finding(status, metrics)
    return Recommendation(Advice.ROLL_BACK, f"Roll back to {quoted(control)}.", harm.message, found, *step)


def _is_cancelled(status: Status) -> bool:
    return bool(status.result and status.result.outcome is Outcome.CANCELLED and not status.measuring)


def _fault(status: Status) -> WarningDetail | None:
    critical = [each for each in status.warning_details if each.severity is Severity.CRITICAL]
    stalling = [each for each in status.warning_details if each.code in _STALLING and not status.result]
    return next(iter(critical + stalling), health.find(status, "answer_withheld"))


def _fix(status: Status, fault: WarningDetail) -> Recommendation:
    """A warning has several sentences of its own, and so is shown whole beneath."""
    if timing.is_withheld(status):
        effect = "the answer is withheld"
    elif fault.severity is not Severity.CRITICAL:
        effect = "waiting may not help"
    else:
        effect = f"its figures{' and its answer' if status.certified and not status.rollout else ''} may be wrong"
    named = "" if fault.code == "answer_withheld" else f" ({health.name(fault)})"
    stuck = [each.pull_id for each in status.warning_details] + [status.wait and status.wait.blocking_pull_id]
    if status.result:
        step = "To keep the record before you run it again", _command("export", status)
    elif status.sample_ratio_alarm and timing.is_withheld(status):
        step = "As it can give no answer now, to end it", _command("cancel", status)
    elif pull_id := next(filter(None, stuck), None):
        step = "If that reward will never come", _command("expire", status, str(pull_id))
    elif status.state is State.PAUSED:
        step = "To end the pause, once the data is fixed", _command("resume", status)
    elif timing.is_withheld(status):
        step = "To wait for the result, once the data is fixed", _command("watch", status)
    else:
        step = "To take in no more users meanwhile", _command("pause", status)
    why = f"The data has a problem{named}, so {effect}."
    return Recommendation(Advice.FIX, "Fix the data first.", why, "The warning below says what to do.", *step)


def _after_result(status: Status, result: Result) -> Recommendation:
    standings, parts = Standings(status), result.certificate.claim_parts
    arm = result.arm
    if result.outcome is Outcome.CANCELLED and not health.is_in_doubt(status):
        arm = next((name for name in standings.ranked if name in result.arms), None)  # What was announced stands.
    if arm is None and result.outcome is not Outcome.NONE:
        return _no_answer(standings, result)
    if parts and parts.start_time and not parts.periods and not parts.steady:
        return _too_short(standings, result)
    if arm is not None and arm != answers.control_of(status.settings):
        return _ship(standings, result, arm)
    why = (
        reasons.nothing_qualifies(standings)
        if arm is None
        else f"The answer is the control, {quoted(arm)}, so keep it."
    )
    if status.measuring:
        step = "To end the split", _command("cancel", status)
    else:
        step = "To free its space, and keep the certificate", _command("prune", status)
    return Recommendation(Advice.SHIP_NOTHING, "Ship nothing.", why, reasons.losers(standings, result.arms), *step)


def _no_answer(standings: Standings, result: Result) -> Recommendation:
    status, why = standings.status, result.certificate.claim
    if parts := result.certificate.claim_parts:
        why = no_claim(status.settings, replace(parts, undecided=()), result.pulls, after_some=bool(result.arms))
    stood = None if health.is_in_doubt(status) else standings.so_far()
    step = "To see how much traffic an answer would take", "stoprule plan --help"
    more = stood and f"For what it is worth, {stood}."
    return Recommendation(Advice.SHIP_NOTHING, "Ship nothing on this evidence.", why, more, *step)


def _too_short(standings: Standings, result: Result) -> Recommendation:
    """An experiment on people may be read in its first minutes, or when its deadline or budget cuts a period short."""
    noun, stood = timing.period_noun(standings.status), standings.so_far(result.arm)
    found = f"{quoted(result.arms[0])} qualifies" if result.arms else "No arm qualifies"
    found = f"{len(result.arms):,} arms qualify" if len(result.arms) > 1 else found
    said = f"The traffic makes no whole {noun}, so other days may differ.", stood and f"{stood}."
    step = f"To keep the record before you run it for a whole {noun}", _command("export", standings.status)
    return Recommendation(Advice.RUN_LONGER, f"{found} so far, in less than a {noun}.", *said, *step)


def _ship(standings: Standings, result: Result, arm: str) -> Recommendation:
    status, name, rival = standings.status, quoted(arm), reasons.rival(standings, arm)
    if reasons.harmed(status, arm):
        advice, headline = Advice.WEIGH, f"Ship {name} only if you accept that it harms some users."
    elif rival is not None and standings.looks_better(rival, arm):
        advice, headline = Advice.WEIGH, f"{name} qualifies, but {quoted(rival)} may be better."
    else:
        among = f", which looks the best of the {len(result.arms):,} that are certified" if result.arms[1:] else ""
        proviso = ", if other days are alike" if answers.is_hasty(result) and not status.settings.steady else ""
        advice, headline = Advice.SHIP, f"Ship {name}{proviso or among}."
    others = reasons.losers(standings, result.arms) if rival is None else reasons.not_the_best(standings, arm, rival)
    control = answers.control_of(status.settings)
    holdout = _HOLDOUT if any(own.arm == control and not own.retired for own in status.arms) else ()
    purpose = "To roll it out with a holdout, which measures its lift afresh" if holdout else "To roll it out"
    if any(own.arm == arm and own.share == 1 for own in status.arms):
        purpose = f"Whoever asks for an arm gets {name} already; t{purpose[1:]}"
    command = _command("rollout", status, arm, flags=holdout)
    return Recommendation(advice, headline, reasons.gain(standings, arm), others, purpose, command)


def _after_rollout(status: Status, arm: str) -> Recommendation:
    name, why = quoted(arm), rollouts.finding(status)
    if status.measuring:
        step = f"To end the holdout, and give everyone {name}", _command("cancel", status)
    else:
        step = "To keep the record", _command("export", status)
    if arm == answers.control_of(status.settings):
        why = why or "The split has ended."
        return Recommendation(Advice.SHIP_NOTHING, f"Everyone gets the control, {name}.", why, None, *step)
    places, more, advice = reasons.harmed(status, arm), None, Advice.WEIGH
    if why:
        shown, more = rollouts.direction(status), places and f"In the experiment it did harm {places}."
        advice = Advice.SHIP if shown > 0 else Advice.WAIT if status.measuring and not shown else advice
    elif health.is_in_doubt(status):
        why = "The experiment's data is in doubt, and no holdout has measured it."
    elif arm in status.certified:
        advice, why = Advice.SHIP, reasons.gain(Standings(status), arm)
    else:
        why = "The experiment did not certify it, and no holdout has measured it."
    advice = Advice.WEIGH if places else advice
    headlines = {Advice.SHIP: f"Keep {name} rolled out.", Advice.WAIT: f"Wait for the holdout to measure {name}."}
    return Recommendation(advice, headlines.get(advice, f"Weigh whether to keep {name} rolled out."), why, more, *step)


def _while_running(status: Status) -> Recommendation:
    if status.state is State.PAUSED:
        why, step = "No new users enter while it is paused.", ("To go on", _command("resume", status))
        return Recommendation(Advice.WAIT, "Resume it, or cancel it.", why, None, *step)
    step, standings = ("To wait for the result", _command("watch", status)), Standings(status)
    if status.traffic_stopped:
        why = timing.last_activity(status)
        return Recommendation(Advice.FIX, "Check why the traffic has stopped.", why, None, *step)
    served = (arm.arm for arm in status.arms if arm.share and not arm.retired)
    if unsafe := next(filter(standings.is_unsafe, served), None):
        purpose = f"To take the users off {quoted(unsafe)}, which has failed a guardrail"
        step = purpose, _command("retire", status, unsafe, flags=["--now"])
    chances = status.forecast.arm_chances if status.forecast else {}
    stood, outlook = standings.so_far(max(chances, key=chances.__getitem__, default=None)), timing.outlook(status)
    stood = stood and f"So far {stood}."
    said = (stood, outlook) if stood and status.forecast else (outlook, stood)  # With no forecast, caution comes first.
    return Recommendation(Advice.WAIT, timing.headline(status), *said, *step)


def _command(verb: str, status: Status, *more: str, flags: Sequence[str] = ()) -> str:
    return commands.command(verb, status.name, *more, flags=flags)
