"""Questions, hypotheses, claims and assumptions in plain words."""

from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.design.rewards import RewardModel, Tails


def question(design: Design) -> str:
    goal = design.goal
    match goal.contest:
        case Contest.BAR:
            return f"Is any arm's mean {words(design)[0]} {_bar(design, goal.margin)}?"
        case Contest.FIELD:
            within = f", within {amount_of(design, goal.tolerance)}" if goal.tolerance else ""
            return f"Which arm has the {words(design)[2]} mean{within}?"


def claim(design: Design, arm: int | None) -> str:
    """What the answer `arm`, or None for "none", asserts."""
    goal, (above, _, highest) = design.goal, words(design)
    if arm is None:
        other = "" if goal.threshold is not None else "other "
        return f"No {other}arm's mean is {above} {_bar(design, goal.margin + goal.tolerance)}."
    match goal.contest:
        case Contest.BAR:
            return f"{_mean(design, arm)} is {above} {_bar(design, goal.margin)}."
        case Contest.FIELD if goal.tolerance:
            amount = amount_of(design, goal.tolerance)
            return f"No arm's mean is {above} that of {design.arms[arm]!r} by more than {amount}."
        case Contest.FIELD:
            return f"{design.arms[arm]!r} has the {highest} mean."


def no_better(design: Design, arm: int, margin: float) -> str:
    """The null that an arm does not pass the threshold or control by more than the margin."""
    return f"{_mean(design, arm)} is at or {words(design)[1]} {_bar(design, margin)}."


def better(design: Design, arm: int, margin: float) -> str:
    """The null that an arm passes the threshold or control by the margin."""
    return f"{_mean(design, arm)} is at or {words(design)[0]} {_bar(design, margin)}."


def best(design: Design, arm: int, answer: int) -> str:
    """The null that an arm is the best, and by enough to make `answer` wrong."""
    null = f"{design.arms[arm]!r} has the {words(design)[2]} mean"
    if tolerance := design.goal.tolerance:
        null += f", and beats {design.arms[answer]!r} by {amount_of(design, tolerance)} or more"
    return f"{null}."


def reward_assumptions(design: Design) -> tuple[str, ...]:
    """What every policy takes for granted."""
    assumptions = [
        _promise(design.reward),
        "Each pull was served the arm it was given, and no other pull affects its reward.",
    ]
    if design.goal.relative:
        assumptions.append("Means are positive.")
    if design.missing == "discard":
        assumptions.append("Pulls with no reward are left out. Their loss is independent of both arm and outcome.")
    elif design.missing == "worst":
        assumptions.append("A pull with no reward counts as the value least favourable to each test.")
    elif design.missing is not None:
        assumptions.append(f"A pull with no reward in its window counts as {_number(design.missing)}.")
    return tuple(assumptions)


def _promise(reward: RewardModel) -> str:
    match reward.tails:
        case Tails.BOUNDED if reward.is_binary:
            return "Every reward is 0 or 1."
        case Tails.BOUNDED:
            return f"Every reward is between {_number(reward.low)} and {_number(reward.high)}."
        case Tails.SUB_GAUSSIAN:
            return f"Rewards are sub-Gaussian with sigma {_number(reward.sigma)}."
        case Tails.UNKNOWN:
            return (
                "Each arm's variance is finite and steady, and its earlier rewards show it: no rare huge one is unseen."
            )


def words(design: Design) -> tuple[str, str, str]:
    return ("below", "above", "lowest") if design.goal.minimize else ("above", "below", "highest")


def _bar(design: Design, margin: float) -> str:
    goal = design.goal
    shift = -margin if goal.minimize else margin
    if goal.threshold is not None:
        return _number(goal.threshold + shift)
    control = f"that of {design.arms[design.control or 0]!r}"
    return f"{control} {'plus' if shift > 0 else 'minus'} {amount_of(design, abs(shift))}" if shift else control


def _mean(design: Design, arm: int) -> str:
    return f"The mean of {design.arms[arm]!r}"


def amount_of(design: Design, amount: float) -> str:
    return f"{_number(100 * amount)}%" if design.goal.relative else _number(amount)


def _number(value: float) -> str:
    return f"{value + 0.0:.14g}"
