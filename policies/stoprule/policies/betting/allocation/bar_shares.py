"""Against a bar: follow the arms that promise the most progress for a pull, and leave the rest unopened."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from stoprule.policies.betting.bets.stakes import log_average
from stoprule.policies.betting.bets.variances import SHORTEST_WARM_UP
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.tests.table import ABOVE
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Situation

EFFECT_POWER = 2.3
"""Wealth on an effect counts by this power of it, since a larger effect is proved sooner. A higher one leaves a barely
good arm sooner to look for a better, which is wasted if there is none."""
GOOD_ODDS, GOOD_ODDS_POWER = 1.2, 0.8
"""The odds that an arm is good, which fall by this power of the number of arms. Higher odds share the pulls among
promising arms sooner, which pays if many are good and costs if one is."""
NEARNESS_POWER = 0.25
"""The power by which an arm is favoured for needing few more nats. A higher one finishes proofs, and explores less."""
IMAGINED_PULLS = 12
"""An arm's promise fades with its pulls as if it already had this many. With fewer, bad and unlucky arms go sooner."""
FADE_POWER, FADE_POWER_WITH_CONTROL = 1.7, 0.8
"""The power of its pulls by which an arm's promise is expected to fade. A higher one spreads the pulls more evenly."""
QUEUE_NATS = 4.8
"""Unopened arms wait in a queue. One that is an epoch's length down it is less promising by this many nats. More opens
fewer arms, which pays if many are good and costs if one is."""
OPENED_AT_ONCE = 16
"""This many arms skip the queue if there is a control. More share its pulls better, and open needless arms."""
LOOK_AHEAD = 1.2
"""Arms share a control's pulls only when they run together, so they are planned this far ahead, in pulls so far.
Further keeps more arms running, which pays if the answer is "none" and costs if one arm is plainly good."""


def bar_shares(tests: BarTests, situation: Situation, length: int) -> Floats:
    active = tests.live & ~situation.retired
    return shares_by_promise(tests, partial(promise_of, tests), active, tests.control, situation, length)


def shares_by_promise(
    tests: BarTests,
    promises: Callable[[Ints], Floats],
    active: Bools,
    control: int | None,
    situation: Situation,
    length: int,
    queue_nats: float = QUEUE_NATS,
) -> Floats:
    known, opened, at_once = tests.bets.known, tests.opened, 0 if control is None else OPENED_AT_ONCE
    waiting = active & ~opened & (situation.pending == 0)
    arms = np.flatnonzero(active & ~waiting)
    if len(queue := np.flatnonzero(waiting)):
        queue = situation.rng.choice(queue, min(len(queue), at_once + 2 * length), replace=False)
        arms = np.concatenate([arms, queue])
    promise = promises(arms)
    promise[len(arms) - len(queue) :] -= queue_nats / length * np.maximum(np.arange(len(queue)) - at_once, 0)

    fading, horizon = FADE_POWER, float(length)
    if control is not None:
        fading, horizon = FADE_POWER_WITH_CONTROL, length + LOOK_AHEAD * (known.seen + situation.pending.sum())
    size = known.past.totals.count[arms] + IMAGINED_PULLS
    width = size * np.exp(np.maximum((promise - promise.max()) / fading, -200))
    shares = np.zeros(len(opened))
    shares[arms] = _fill(width, size + situation.pending[arms], horizon)
    if control is not None:
        shares[control] = math.sqrt(shares @ shares)
    return shares / float(shares.sum())


def promise_of(tests: BarTests, arms: Ints, prior: Floats | None = None) -> Floats:
    """The logarithm of the chance that following each arm ends the experiment, over the pulls that it would cost.

    The wealth on a stake is the likelihood of that effect. While an arm is probably not good, a try costs few pulls
    and its promise follows its wealth. Once it probably is, the promise levels off at the speed of its proof, so an
    arm that is barely above the bar gives way to the search for a better one. The `prior` on the effects is by
    default the weights of their stakes.
    """
    known, wealths = tests.bets.known, tests.wealths
    variance = known.variance[arms[:1]] if tests.control is None else known.variance[[tests.control]]
    base = known.centre[[tests.control or 0]]
    [effects] = tests.bets.grid.stakes(variance, 1 / np.sqrt(variance), base, known.seen) * np.sqrt(variance)
    speed = log_average(
        wealths.parts[ABOVE, arms], (tests.bets.grid.weights if prior is None else prior) * effects**EFFECT_POWER
    )

    threshold, now = wealths.above_threshold[arms], wealths.now[ABOVE, arms]
    threshold[np.isinf(threshold)] = tests.next_threshold
    needed = np.log(np.maximum(threshold - now, 0) + 2)
    odds = math.log(GOOD_ODDS) - GOOD_ODDS_POWER * math.log(len(tests.levels)) + now
    warming = np.log1p(
        known.past.totals.count[arms] * ~known.ready[arms] / SHORTEST_WARM_UP
    )  # Its wealth stands still.
    return np.asarray(speed - np.logaddexp(0, odds + needed) - NEARNESS_POWER * needed - warming)


def _fill(width: Floats, content: Floats, amount: float) -> Floats:
    """What each vessel takes when `amount` is poured in so as to raise the lowest levels evenly."""
    order = np.argsort(content / width)
    level = ((amount + np.cumsum(content[order])) / np.cumsum(width[order])).min()
    return np.asarray(np.maximum(level * width - content, 0))
