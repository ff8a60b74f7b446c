"""What is rolled out, and what each holdout has measured."""

from dataclasses import dataclass

from stoprule.policies.core.names import quoted
from stoprule.views import scorecard
from stoprule.views.figures import moment, share
from stoprule.wire.types.scores import main_title
from stoprule.wire.types.status import Rollout, Status

NOTE = "Each holdout's lifts come only from the units that it enrolled, so they are free of the winner's bias."


@dataclass(frozen=True)
class Holdout:
    title: str
    names: list[str]
    """The control and the arm."""
    cards: list[scorecard.Card]


def sentence(status: Status) -> str:
    if not (rollout := status.rollout):
        return ""
    if not (rollout.holdout and status.measuring):
        return f"{quoted(rollout.arm)} is rolled out to everyone."
    return f"{quoted(rollout.arm)} is rolled out to everyone but a holdout of {share(rollout.holdout)} of new units."


def holdouts(status: Status) -> list[Holdout]:
    """The latest comes first."""
    measured = [each for each in (status.rollout, *reversed(status.earlier_rollouts)) if each and each.arms]
    return [_holdout(status, each) for each in measured]


def _holdout(status: Status, rollout: Rollout) -> Holdout:
    settings, start = status.settings, moment(rollout.start_time)
    when = (
        f"since {start}" if status.measuring and rollout is status.rollout else f"that began on {start} and has ended"
    )
    main = scorecard.card(main_title(settings), settings.reward, None, rollout.arms, relative=settings.goal.relative)
    further = (
        scorecard.card(name, settings.metrics[name].reward, None, own.arms) for name, own in rollout.metrics.items()
    )
    title = f"{quoted(rollout.arm)} against the holdout {when}"
    return Holdout(title, [arm.arm for arm in rollout.arms], [main, *further])
