"""How delta is split among the tests, so that the chance of a wrong answer stays within it."""

from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.versions import Version
from stoprule.policies.core.arrays import Floats
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest

FOR_ARMS = 2 / 3
"""The part of delta for the "above" tests. They must share it, and the "below" tests need not share the rest.

More finds an arm sooner, and "none" later.
"""
EARLY, EARLY_POWER = 0.65, 1.6
"""This much of that part falls off, by this power, with the order in which arms are opened. The rest is even.

More, or a higher power, is quicker when good arms are plentiful, and slower when the only one is opened late.
"""
EARLY_OF_SEVERAL = 0.1
"""The same for a few arms out of many. It is less, because every "below" test runs at the ladder's lowest level."""
RESERVE, MOST_WITHOUT_RESERVE = 0.15, 500
"""For several of more than so many arms, this part of delta is kept for those near the bar. More slows all the others.
The intervals of fewer arms invert their wealths, and could not follow a wealth that is added to."""
MOST_PAIRED = 50
"""For the top k of at most so many arms, each ordered pair has a test. With more, the strongest arms hold seats."""
SPARE_SEATS = 3
"""The fewest seats beyond k. More keep more runners-up ready to be in the answer, and enlarge the state."""


@dataclass(frozen=True)
class Levels:
    above: Floats | float = 0
    """Of each test that an arm passes a bar. An array has them in the order that the arms are opened."""
    below: float = 0
    """Of each test that it does not."""
    beaten: float = 0
    """Of each test that the answer holds off another arm."""
    reserve: float = 0
    """What the arms that take many pulls against a bar will share, beyond their own levels."""


def needs_pairs(design: Design) -> bool:
    """Whether only the best arm's own bets may count against another. Any rival's may, if means are steady and safe."""
    return bool(design.period or design.guardrails or design.wants_several)


def levels_of(design: Design, version: Version) -> Levels:
    has_centres = design.guardrails or (design.reward.is_bounded and design.goal.threshold is None)
    delta = design.delta * (1 - version.for_centres) if has_centres else design.delta
    if design.wants_several:
        return several_levels(design, delta)
    if design.guardrails:
        return joint_levels(design, delta)
    match design.goal.contest:
        case Contest.BAR:
            return Levels(*split_delta(delta, design.contenders))
        case Contest.FIELD:
            return Levels(beaten=delta / (len(design.arms) - 1) if needs_pairs(design) else delta)


def several_levels(design: Design, delta: float) -> Levels:
    """Against a bar an arm can be wrongly named or wrongly left out, but not both, so its two sides share no level.

    A wrong top k needs an arm from outside the true top k to hold off one from inside.
    """
    arms, count = design.contenders, design.count
    match design.goal.contest:
        case Contest.BAR if design.guardrails:
            return Levels(delta / arms, delta / arms / len(design.questions))
        case Contest.BAR if design.period:
            return Levels(delta / arms, delta / arms)
        case Contest.BAR:
            reserve = RESERVE * delta if arms > MOST_WITHOUT_RESERVE else 0
            above = (delta - reserve) * _ladder(arms, count, 0 if 2 * count > arms else EARLY_OF_SEVERAL)
            return Levels(above, float(above.min()), reserve=reserve)
        case Contest.FIELD:
            seats = seats_for_the_top(design)
            return Levels(beaten=delta / count / (arms - count if seats == arms else seats))


def seats_for_the_top(design: Design) -> int:
    """How many arms at a time have tests against all the others."""
    arms, seats = len(design.arms), design.count + max(SPARE_SEATS, design.count // 2)
    return arms if arms <= MOST_PAIRED or seats >= arms - design.count else seats


def joint_levels(design: Design, delta: float) -> Levels:
    """With guardrails. A wrong arm needs one particular null rejected, so no test of it pays for the number of bars.

    A good arm can be put out by any of them, so those tests share their level.
    """
    candidates, guardrails = design.contenders, len(design.guardrails)
    match design.goal.contest:
        case Contest.BAR:
            above, below = split_delta(delta, candidates)
            # Evenly, any K - 1 of the levels add up to less than the largest K - 1 of the uneven ones.
            return Levels(float(above.mean()), below / (guardrails + 1))
        case Contest.FIELD:
            return Levels(delta / 3 / candidates, delta / 3 / guardrails, delta / 3 / (candidates - 1))


def split_delta(delta: float, candidates: int) -> tuple[Floats, float]:
    """The levels of the "above" tests, in the order that their arms are opened, and that of every "below" test.

    If no arm is good, only "above" tests can err, and all their levels add up to at most delta. If one is, the
    others' add up to at most FOR_ARMS of it, and "none" needs that one arm's "below" test to err, which has the rest.
    Arms that are opened early get more: when good arms are plentiful, the late ones are never needed.
    """
    if candidates == 1:
        return np.array([delta]), delta
    shares = _ladder(candidates, 1, EARLY)
    for_arms = min(FOR_ARMS, 1 - shares[-1])
    return delta * for_arms * shares / (1 - shares[-1]), delta * (1 - for_arms)


def _ladder(candidates: int, count: int, part: float) -> Floats:
    """Parts that add up to 1, in the order that arms are opened. They fall more slowly the more arms are wanted."""
    early = (np.arange(candidates) + 5.0 * count) ** -EARLY_POWER
    return np.asarray(part * early / early.sum() + (1 - part) / candidates)
