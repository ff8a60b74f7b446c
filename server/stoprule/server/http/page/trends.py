"""Each arm's lift in successive stretches of the traffic, so that an effect that fades can be seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.display.units import Units
from stoprule.server.http.page.history import Mark, marks
from stoprule.server.http.page.scale import Scale
from stoprule.v1.record_pb2 import Epoch
from stoprule.views.answers import control_of
from stoprule.wire.types.history import Change
from stoprule.wire.types.status import Estimate, Status

MOST_STRETCHES, MOST_ARMS = 8, 4
_FEWEST_REWARDS = 30
"""Of an arm in a stretch. With fewer, an interval of two standard errors means little."""


@dataclass(frozen=True)
class Trends:
    units: Units
    are_lifts: bool
    """With no control they are means."""
    scale: Scale
    ends: list[datetime]
    """When the last epoch of each stretch was folded."""
    estimates: dict[str, list[Estimate | None]]
    """By arm and stretch."""
    marks: list[Mark]


def trends(status: Status, epochs: Sequence[Epoch], names: Sequence[str], changes: Sequence[Change]) -> Trends | None:
    """For those of the named arms that have had the most traffic. None until there are two stretches."""
    control, places = control_of(status.settings), {arm.arm: place for place, arm in enumerate(status.arms)}
    chosen = sorted((name for name in names if name != control), key=lambda name: -status.arms[places[name]].count)
    epochs = [epoch for epoch in epochs if any(epoch.counts)]
    pulls = np.cumsum([sum(epoch.counts) for epoch in epochs])
    if len(epochs) < 2:
        return None
    count = int(min(MOST_STRETCHES, max(2, pulls[-1] // (4 * _FEWEST_REWARDS * len(places)))))
    cuts = np.unique(np.searchsorted(pulls, pulls[-1] * np.arange(1, count) / count) + 1)
    stretches = [part for part in np.split(np.arange(len(epochs)), cuts) if len(part)]
    base, relative = None if control is None else _sums(epochs, places[control]), status.settings.goal.relative
    estimates = {}
    for name in sorted(chosen[:MOST_ARMS], key=names.index):
        own = _sums(epochs, places[name])
        found = [
            _mean(own[:, part]) if base is None else _lift(own[:, part], base[:, part], relative) for part in stretches
        ]
        if sum(map(bool, found)) > 1:
            estimates[name] = found
    if not estimates:
        return None
    scale = Scale.around([each for found in estimates.values() for each in found if each], [] if base is None else [0])
    ends = [epochs[part[-1]].fold_time.ToDatetime(UTC) for part in stretches]
    marked = marks(changes, [time.timestamp() for time in (status.create_time, *ends)])
    reward = status.settings.reward
    units = Units.of_means(reward) if base is None else Units.of_lifts(reward, relative=relative)
    return Trends(units, base is not None, scale, ends, estimates, marked)


def _sums(epochs: Sequence[Epoch], arm: int) -> Floats:
    """The rows are the count, the mean and the squares, by epoch."""
    sums = np.zeros((3, len(epochs)))
    for column, epoch in enumerate(epochs):
        place = int(np.searchsorted(epoch.arm_indexes[:], arm))
        if epoch.arm_indexes[place : place + 1] == [arm]:
            sums[:, column] = epoch.counts[place], epoch.means[place], epoch.squares[place]
    return sums


def _weighed(sums: Floats, weights: Floats) -> tuple[float, float]:
    """The weighted mean of the epochs' means, and its variance."""
    count, mean, squares = sums
    overall = count @ mean / count.sum()
    variance = (squares.sum() + count @ (mean - overall) ** 2) / count.sum()
    return float(weights @ mean), float(variance * (weights**2 / np.maximum(count, 1)).sum())


def _mean(own: Floats) -> Estimate | None:
    return _rough(*_weighed(own, own[0] / own[0].sum())) if own[0].sum() >= _FEWEST_REWARDS else None


def _lift(own: Floats, base: Floats, relative: bool) -> Estimate | None:
    """The two are compared within each epoch, so a split that changes cannot pass for a lift."""
    weights = own[0] * base[0] / np.maximum(own[0] + base[0], 1)
    if 2 * weights.sum() < _FEWEST_REWARDS:
        return None
    (mean, noise), (level, doubt) = (_weighed(sums, weights / weights.sum()) for sums in (own, base))
    if not relative:
        return _rough(mean - level, noise + doubt)
    return _rough(mean / level - 1, (noise + doubt * (mean / level) ** 2) / level**2) if level > 1e-50 else None


def _rough(value: float, variance: float) -> Estimate:
    return Estimate(value, value - 2 * variance**0.5, value + 2 * variance**0.5)
