"""What is rolled out, and what each holdout has measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stoprule.policies.core.names import quoted
from stoprule.policies.display.units import Units, number
from stoprule.policies.wording.claims import metric_name
from stoprule.views import health, scorecard
from stoprule.views.answers import control_of
from stoprule.views.figures import moment
from stoprule.wire.types.scores import Measured, main_title
from stoprule.wire.types.status import ArmStatus, Rollout, Status

NOTE = "Each holdout's lifts come only from the users that it enrolled, so they are free of the winner's bias."
BEFORE = "The experiment, before the rollout"
SUPERSEDED = "These figures chose the arm, and so tend to flatter it. Quote the holdout's lifts instead."


@dataclass(frozen=True)
class Holdout:
    title: str
    names: list[str]
    """The control and the arm."""
    cards: list[scorecard.Card]


def without_expectation(status: Status) -> Status:
    """Once a holdout has measured the lift, the experiment's guess at it would only be a second figure."""
    if not has_measured(status):
        return status

    def plain(arms: Sequence[ArmStatus]) -> tuple[ArmStatus, ...]:
        return tuple(arm if arm.expected_lift is None else replace(arm, expected_lift=None) for arm in arms)

    guardrail = status.guardrail and replace(status.guardrail, arms=plain(status.guardrail.arms))
    return replace(status, arms=plain(status.arms), guardrail=guardrail)


def sentence(status: Status) -> str:
    if not (rollout := status.rollout):
        return ""
    if not (rollout.holdout and status.measuring):
        return f"{quoted(rollout.arm)} is rolled out to everyone."
    holdout = f"a holdout of {number(100 * rollout.holdout)}% of new users"
    return f"{quoted(rollout.arm)} is rolled out to everyone but {holdout}."


def finding(status: Status, metrics: Sequence[str] = ()) -> str | None:
    """What the latest holdout shows of the arm that is served, on the main reward and on these metrics."""
    if not (rollout := _latest(status)):
        return "The holdout has not measured its lift yet." if status.measuring else None
    settings, lift = status.settings, rollout.lift
    assert lift
    units = Units.of_lifts(settings.reward, relative=settings.goal.relative)
    lifts = [f"{units.phrase(lift, ranged=True)} on {metric_name(settings, None)}"]
    for name in metrics:
        units = Units.of_lifts(settings.metrics[name].reward, relative=False)
        own = (arm.lift for arm in rollout.metrics[name].arms if arm.lift)
        lifts += [f"{units.phrase(each, ranged=True)} on {quoted(name)}" for each in own]
    said = f"Against the holdout, {quoted(rollout.arm)} has a lift of {', and '.join(lifts)}"
    if health.find(status, "rollout_harms"):
        return f"{said}."
    if shown := direction(status):
        return f"{said}, so it {'helps' if shown > 0 else 'seems to do harm'}."
    return f"{said}, which does not {'yet ' if status.measuring else ''}show whether it helps."


def direction(status: Status) -> int:
    """1 if the holdout's whole interval is on the good side, -1 if it is on the bad one, and otherwise 0."""
    if not (rollout := _latest(status)) or not (lift := rollout.lift):
        return 0
    is_up, is_down = lift.low is not None and lift.low > 0, lift.high is not None and lift.high < 0
    return int(status.settings.goal.sign) * (is_up - is_down)


def has_measured(status: Status) -> bool:
    return _latest(status) is not None


def _latest(status: Status) -> Rollout | None:
    """The last to measure a lift of the arm that is served, or after a roll back of any arm."""
    if not status.rollout:
        return None
    served, control = status.rollout.arm, control_of(status.settings)
    every = (status.rollout, *reversed(status.earlier_rollouts))
    return next((each for each in every if each.lift and served in (each.arm, control)), None)


def holdouts(status: Status) -> list[Holdout]:
    """The latest comes first."""
    measured = [each for each in (status.rollout, *reversed(status.earlier_rollouts)) if each and each.arms]
    return [_holdout(status, each) for each in measured]


def _holdout(status: Status, rollout: Rollout) -> Holdout:
    settings, start = status.settings, moment(rollout.start_time)
    when = (
        f"since {start}" if status.measuring and rollout is status.rollout else f"that began on {start} and has ended"
    )
    main = Measured(main_title(settings), settings.reward, None, rollout.arms, settings.goal.relative)
    further = (Measured(name, settings.metrics[name].reward, None, own.arms) for name, own in rollout.metrics.items())
    title = f"{quoted(rollout.arm)} against the holdout {when}"
    cards = [replace(scorecard.card(own), bar="measured afresh") for own in (main, *further)]
    return Holdout(title, [arm.arm for arm in rollout.arms], cards)
