"""Why a result is what it is, a sentence at a time and in the scorecard's units."""

from collections.abc import Iterator, Sequence

from stoprule.policies.core.names import quoted
from stoprule.policies.core.tracks import Segment
from stoprule.policies.design.goals import Contest
from stoprule.policies.wording.claims import directions, listed, names, where
from stoprule.views import answers, segments
from stoprule.views.figures import some
from stoprule.views.standings import Standings
from stoprule.wire.types.status import Status


def gain(standings: Standings, arm: str) -> str:
    """By how much a certified arm helps, and whom it harms."""
    status, reward, expected = standings.status, standings.reward, standings.expected(arm)
    goal = status.settings.goal
    if expected:
        said = f"Expect a lift of {expected} over {quoted(standings.control or '')} on {reward}"
    else:
        said = f"{quoted(arm)} has {standings.figure(arm) or 'no estimate'} on {reward}"
    if goal.minimize:
        said += ", where lower is better"
    if places := harmed(status, arm):
        return f"{said}, but it does harm {places}."
    if goal.threshold is not None or (goal.control is not None and goal.margin):
        bar = f"{directions(status.settings)[0]} {_bar(standings, goal.margin)}"
        if bar not in expected:
            said += f"; the {'mean' if goal.control is None else 'lift'} is shown to be {bar}"
    guarded = [name for name, metric in status.settings.metrics.items() if metric.guardrail]
    if guarded and arm != standings.control:
        said += f", with {names(guarded, 'and')} within {'their guardrails' if guarded[1:] else 'its guardrail'}"
    return f"{said}."


def nothing_qualifies(standings: Standings) -> str:
    settings = standings.status.settings
    goal = settings.goal
    if settings.guardrails:
        tests = "the goal and every guardrail" if goal.contest is Contest.BAR else "every guardrail"
        return f"No arm clearly passes {tests}."
    subject = "mean" if goal.control is None else f"lift over {quoted(goal.control)}"
    bar = _bar(standings, goal.margin + goal.tolerance)
    return f"On {standings.reward}, no arm's {subject} is {directions(settings)[0]} {bar}."


def losers(standings: Standings, winners: Sequence[str]) -> str | None:
    """Of the arms that lost in each way, the one that looks best stands for the rest."""
    said = "; ".join(_losses(standings, winners))
    return f"{said[0].upper()}{said[1:]}." if said else None


def _losses(standings: Standings, winners: Sequence[str]) -> Iterator[str]:
    others = [name for name in standings.ranked if name not in winners]
    if unsafe := [name for name in others if standings.is_unsafe(name)]:
        looks = ""
        if winners and standings.looks_better(unsafe[0], winners[0]):
            looks = f"looks better on {standings.reward}, but "
        yield f"{quoted(unsafe[0])} {looks}{standings.failure(unsafe[0])}{_more(unsafe, 'failed a guardrail')}"
    rest = [name for name in others if not standings.is_unsafe(name)]
    if standings.status.settings.goal.contest is Contest.FIELD:
        if rest and winners:
            yield _runner_up(standings, rest[0], winners)
    elif short := [name for name in rest if _has_lost(standings, name, winners)]:
        how = "falls short" if standings.falls_short(short[0]) else "is well behind"
        yield f"{quoted(short[0])} {how}{_with(standings, short[0])}{_more(short, 'lost')}"


def _more(arms: Sequence[str], what: str) -> str:
    return f", and {some(len(arms) - 1, 'more arm')} {what} too" if arms[1:] else ""


def rival(standings: Standings, arm: str) -> str | None:
    """The arm that is likeliest to be better than this certified one, if the goal did not ask for the best."""
    goal = standings.status.settings.goal
    if goal.contest is Contest.FIELD and goal.count == 1:
        return None
    in_reach = standings.status.certified if goal.contest is Contest.FIELD else None
    others = (name for name in standings.ranked if name != arm and (in_reach is None or name in in_reach))
    return next(
        (name for name in others if not standings.is_unsafe(name) and not _has_lost(standings, name, [arm])), None
    )


def not_the_best(standings: Standings, arm: str, other: str) -> str:
    """It also names any arm that looks better still and is unsafe, since a reader will ask."""
    goal, best = standings.status.settings.goal, standings.ranked[0]
    lost = f"{quoted(best)} failed a guardrail, and " if standings.is_unsafe(best) else ""
    state = "is certified too" if other in standings.status.certified else "is still in the running"
    figure = f", with an expected lift of {own}" if (own := standings.expected(other)) else _with(standings, other)
    ask = "the goal `BestArm`, with this bar as its `guardrail`" if goal.contest is Contest.BAR else "a `count` of 1"
    return (
        f"{lost}{quoted(arm)} is not shown to be the best, as {quoted(other)} {state}{figure};"
        f" to find the best, ask for {ask}."
    )


def harmed(status: Status, arm: str) -> str | None:
    """The segments in which the arm is certainly worse than the control."""
    places = []
    for attribute, values in status.segments.items():
        if any(arm in own.harmed for own in values.values()):
            for own in (own for own in segments.slices(status, attribute) if arm in own.harmed):
                lifts, lift = own.cards[0].lifts, own.cards[0].scores[arm].lift
                size = f" (a lift of {lifts.with_word(lift.value)})" if lifts and lift else ""
                places.append(where(Segment(attribute, own.value)) + size)
    return listed(places) if places else None


def _has_lost(standings: Standings, name: str, winners: Sequence[str]) -> bool:
    """An arm whose test is still open may yet be so far behind that nobody would ask about it."""
    is_behind = bool(winners) and name not in standings.status.certified and standings.is_behind(name, winners[0])
    return is_behind or standings.falls_short(name)


def _runner_up(standings: Standings, name: str, winners: Sequence[str]) -> str:
    settings = standings.status.settings
    if settings.wants_several or not standings.looks_better(name, winners[0]):
        return f"the best of the rest is {quoted(name)}{_with(standings, name)}"
    lead = answers.size(settings, settings.goal.tolerance)
    return f"{quoted(name)} looks as good{_with(standings, name)}, but is shown to be at most {lead} ahead"


def _with(standings: Standings, name: str) -> str:
    return f", with {figure}" if (figure := standings.figure(name)) else ""


def _bar(standings: Standings, margin: float) -> str:
    goal = standings.status.settings.goal
    if goal.threshold is None:
        return standings.main.lifts.amount(goal.sign * margin)
    return standings.main.means.amount(goal.threshold + goal.sign * margin)
