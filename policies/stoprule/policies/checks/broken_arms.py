"""Bets that an arm is broken, settled as each pull's first event comes, long before its window closes.

The pulls of an epoch are dealt out at random, so at any moment its arms are equally old. If an arm's good events come
at least half as often as the others' at every age, the odds that the next one is its own are at least half the odds of
its share. Each factor below is a likelihood ratio against those odds, so its expectation is at most 1. Bad events are
the mirror image.

So the chance that any sound arm ever raises the alarm is at most `FALSE_ALARMS`, however the weights change. An arm
whose events only come late is not sound in this sense, and may raise it. An amount counts as one event.
"""

import math

import numpy as np

from stoprule.policies.core.arrays import Floats

FALSE_ALARMS = 0.01
SOUND, BROKEN = 0.5, 0.15
"""An arm's rate of good events over the others': the least that is no alarm, and the one that is bet on."""
MOST_CREDIT = math.exp(4)
"""Wealth beyond this multiple of the threshold is thrown away, so that the alarm ends soon after an arm recovers."""


def threshold(arms: int) -> float:
    return arms / FALSE_ALARMS


def gains(shares: Floats, good: Floats, bad: Floats) -> Floats:
    """The logarithm of each arm's factor, for these numbers of events by arm, from pulls drawn with these shares."""

    def of(events: Floats, sound: float, broken: float) -> Floats:
        each = np.log((1 + (sound - 1) * shares) / (1 + (broken - 1) * shares))
        return np.asarray(events * math.log(broken / sound) + events.sum() * each)

    return of(good, SOUND, BROKEN) + of(bad, 1 / SOUND, 1 / BROKEN)


def settled(wealth: Floats, gained: Floats, before: int, events: int) -> Floats:
    """The wealths after these events. Part of the first unit is staked only now, as an arm may break at any time."""
    fresh = _reserve(before) - _reserve(before + events)
    return np.asarray(
        np.minimum((wealth + fresh) * np.exp(np.minimum(gained, 100)), MOST_CREDIT * threshold(len(wealth)))
    )


def _reserve(events: int) -> float:
    return 0.5 / math.sqrt(1 + events / 1_000) if events else 1
