"""The two charts over time: the evidence, and the arms' shares. Both are drawn in a box of 100 by 100."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.server.http.page.epoch_sample import MOST_EPOCHS
from stoprule.server.http.page.history import Mark, marks
from stoprule.v1.record_pb2 import Epoch
from stoprule.wire.types.history import Change
from stoprule.wire.types.status import Status

COLOURS = 7
"""The stylesheet has this many, and a grey for the other arms."""
_TOP, _BOTTOM = 1.25, -0.02
_MOST_EVIDENCE = 1.2
"""More than this is drawn as this, and evidence against an answer is drawn as none for it."""


@dataclass(frozen=True)
class Shape:
    label: str
    style: str
    points: str


@dataclass(frozen=True)
class Timelines:
    times: list[str]
    """The labels of the start, the middle and the end."""
    evidence: list[Shape]
    zero: float
    line: float
    shares: list[Shape]
    colours: dict[str, str]
    """The style of each arm that has a band of its own."""
    marks: list[Mark]


def timelines(status: Status, epochs: Sequence[Epoch], changes: Sequence[Change]) -> Timelines:
    epochs = [*epochs[: -1 : 2 ** (len(epochs) // MOST_EPOCHS).bit_length()], epochs[-1]]
    # The clocks of replicas may disagree.
    seconds = np.maximum.accumulate(
        [status.create_time.timestamp(), *(epoch.fold_time.ToNanoseconds() / 1e9 for epoch in epochs)]
    )
    span = seconds[-1] - seconds[0]
    across = _across(seconds)
    pattern = "%H:%M:%S" if span < 3_600 else "%d %b %H:%M"
    times = [f"{datetime.fromtimestamp(seconds[0] + part * span, UTC):{pattern}}" for part in (0, 0.5, 1)]
    bands, colours = _shares([arm.arm for arm in status.arms], epochs, across)
    zero, line = _height(np.array([0.0, 1.0])).tolist()
    return Timelines(
        times, _evidence(epochs, across), zero, line, bands, colours, marks(changes, [seconds[0], seconds[-1]])
    )


def _across(seconds: Floats) -> Floats:
    """Epochs that were folded at one moment share the time since the fold before, or they would have no width."""
    if seconds[-1] == seconds[0]:
        return np.linspace(0, 100, len(seconds))
    last = np.flatnonzero(np.diff(seconds, append=np.inf))
    spread = np.interp(np.arange(len(seconds)), last, seconds[last])
    return np.asarray(100 * (spread - seconds[0]) / (seconds[-1] - seconds[0]))


def _evidence(epochs: Sequence[Epoch], across: Floats) -> list[Shape]:
    lines = []
    for field, label in (("towards_arm", "For an arm"), ("towards_none", "For “none qualifies”")):
        if epochs[-1].HasField(field):  # type: ignore[arg-type]
            values = np.clip(np.nan_to_num([0, *(getattr(epoch, field) for epoch in epochs)]), 0, _MOST_EVIDENCE)
            lines.append(Shape(label, field, _points(across, _height(values))))
    return lines


def _shares(arms: Sequence[str], epochs: Sequence[Epoch], across: Floats) -> tuple[list[Shape], dict[str, str]]:
    shares = np.zeros((len(arms), len(epochs)))
    for column, epoch in enumerate(epochs):
        shares[np.array(epoch.arm_indexes, dtype=np.int64), column] = np.array(epoch.shares)
    largest = np.sort(np.argsort(-shares.mean(axis=1) - shares[:, -1], kind="stable")[:COLOURS])
    colours = {arms[arm]: f"colour-{place}" for place, arm in enumerate(largest)}
    layers = [(*named, row) for named, row in zip(colours.items(), shares[largest], strict=True)]
    if others := len(arms) - len(largest):
        layers.append((f"{others:,} more", "others", np.delete(shares, largest, axis=0).sum(axis=0)))
    # An epoch's shares held from the fold before it until its own.
    steps, upper, bands = np.repeat(across, 2)[1:-1], np.zeros(2 * len(epochs)), []
    for label, style, row in layers:
        lower = upper + 100 * np.repeat(row, 2)
        bands.append(Shape(label, style, f"{_points(steps, upper)} {_points(steps[::-1], lower[::-1])}"))
        upper = lower
    return bands, colours


def _height(evidence: Floats) -> Floats:
    return 100 * (_TOP - evidence) / (_TOP - _BOTTOM)


def _points(across: Floats, down: Floats) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in zip(across.tolist(), down.tolist(), strict=True))
