"""The latest entries of an experiment's history, and where the charts mark them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.wire.types.history import Action, Change
from stoprule.wire.types.status import Status

MOST_CHANGES = 50


@dataclass(frozen=True)
class Recent:
    changes: list[Change]
    """The newest first."""
    total: int


@dataclass(frozen=True)
class Mark:
    change: Change
    across: float
    """From 0 to 100."""


async def recent_changes(writer: Writer, status: Status) -> Recent:
    def read(repository: Repository, _: int) -> Recent:
        rows = repository.history(status.name, status.uid)
        return Recent(rows.latest(MOST_CHANGES), rows.count())

    return await writer.read(status.name, read)


def marks(changes: Sequence[Change], seconds: Sequence[float]) -> list[Mark]:
    """For a chart on which these times are evenly spaced. A change after the last has yet to show in it."""
    places = np.linspace(0, 100, len(seconds))
    return [
        Mark(change, round(float(np.interp(change.time.timestamp(), np.maximum.accumulate(seconds), places)), 2))
        for change in changes
        if change.action is not Action.CREATED and change.time.timestamp() <= max(seconds)
    ]
