"""Putting pulls of different ages on one footing, while their windows are open. No evidence rests on it.

An *event* is a change in a pull's reward. A young pull has had time for only part of its events, so it counts as that
part of a pull. The parts come from the ages at which events have come so far.
"""

from dataclasses import dataclass

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.rewards import RewardModel

AGES = np.array([0, 1 / 1024, 1 / 256, 1 / 64, 1 / 28, 1 / 10, 1 / 4, 0.4, 0.55, 0.75, 1])
"""The edges of the bands of age, as parts of the time for which a pull stays pending."""
BANDS = len(AGES) - 1
IMAGINED_EVENTS = 1.0
"""A band is taken to have had enough further pulls for so many events, and no event, so one lucky pull sways little."""
OWN_PACE = 4.0
"""An arm's events keep a pace of their own once their deviance from everyone's is this much above twice its mean."""
LATE = 1 / 10
"""Events beyond this age suggest that more will follow."""
_MOMENTS = np.linspace(1 / 16, 15 / 16, 8)


@dataclass(frozen=True)
class Arrivals:
    """By arm, and where there is a second axis, by band of age."""

    passed: Floats
    """The pulls of the open epochs that have been through the band."""
    folded: Floats
    """The pulls that have been through all bands, and are folded."""
    events: Floats
    """Those of all these pulls."""
    sums: Floats
    """Of the open epochs' rewards so far, each less the baseline, which is what a pull with no event counts as."""
    squares: Floats


def bands_of(ages: Floats) -> Ints:
    return np.searchsorted(AGES[1:-1], ages)


def parts_passed(oldest: Floats, youngest: Floats) -> Floats:
    """For groups of pulls that are spread evenly between two ages: how far they are through each band, on average."""
    ages = youngest[:, None] + (oldest - youngest)[:, None] * _MOMENTS
    parts = np.clip((ages[..., None] - AGES[:-1]) / np.diff(AGES), 0, 1).mean(axis=1)
    parts[:, 0] = 1  # Many rewards come at once.
    return np.asarray(parts)


def at_equal_age(arrivals: Arrivals, baseline: float, reward: RewardModel, *, wary: bool) -> Tally | None:
    """The open epochs' rewards as if every pull were as old as the oldest, counted by what they are worth so far.

    If `wary`, an arm whose events come at a pace of their own counts only for what is known of its whole window.
    """
    if not (all_events := arrivals.events.sum()):
        return None
    passed, events = arrivals.passed + arrivals.folded[:, None], arrivals.events
    imagined = IMAGINED_EVENTS * passed[:, 0].sum() / all_events
    common = events.sum(axis=0) / (passed.sum(axis=0) + imagined)
    own = _keeps_own_pace(events, passed * common)
    pace = np.where(own[:, None], events / (passed + imagined), common)
    pace /= pace.sum(axis=1, keepdims=True)

    worth = (pace * arrivals.passed).sum(axis=1)
    count = np.where(own & wary, np.clip(_sure_of(events, passed) - arrivals.folded, 0, worth), worth).astype(np.int64)
    excess, square = (np.divide(total, np.maximum(worth, 1)) for total in (arrivals.sums, arrivals.squares))
    mean, variance = np.clip(baseline + excess, reward.low, reward.high), square - excess**2
    if reward.is_bounded:
        variance = np.minimum(variance, (reward.high - mean) * (mean - reward.low))
    return Tally(count, mean * (count > 0), count * np.maximum(variance, 0)) if count.any() else None


def _sure_of(events: Floats, passed: Floats) -> Floats:
    """The pulls that an arm's mean over the whole window is as good as, if its late events go on as they have begun."""
    widths, late = np.diff(AGES), AGES[:-1] >= LATE
    rate = events @ late / np.maximum(passed @ (late * widths), 1e-9)
    pace = (events + rate[:, None] * widths) / (passed + 1)
    return np.asarray(pace.sum(axis=1) / np.maximum((pace / np.maximum(passed, 1e-9)).sum(axis=1), 1e-300))


def _keeps_own_pace(events: Floats, likely: Floats) -> Bools:
    """`likely` is in proportion to the events that each arm would have in each band at the common pace."""
    expected = likely * (events.sum(axis=1) / np.maximum(likely.sum(axis=1), 1e-300))[:, None]
    deviance = 2 * (events * np.log(np.maximum(events, 1) / np.maximum(expected, 1e-9))).sum(axis=1)
    return np.asarray(deviance > 2 * np.minimum(expected, 1).sum(axis=1) + OWN_PACE)
