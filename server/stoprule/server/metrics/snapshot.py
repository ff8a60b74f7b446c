"""The experiments that one scrape shows: as many as fit under the cap on series."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from stoprule.policies.core.errors import StopruleError
from stoprule.server.auth.access import caller
from stoprule.server.runtime.queries import brief_statuses, full_status
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import catalog
from stoprule.wire.types.failures import UnavailableError
from stoprule.wire.types.status import State, Status

READ_SECONDS = 5
"""Half of Prometheus's default timeout. A store that hangs must not take the server's own series with it."""
_EXPERIMENTS_AT_ONCE = 8


@dataclass
class Snapshot:
    room: int
    """The series that may still be added. Each experiment and arm takes all that it could need, so it stays in."""
    per_experiment: int
    per_arm: int
    per_metric: int
    counts: Counter[State] | None = None
    """The experiments in the store. None if it did not answer."""
    statuses: dict[str, Status] = field(default_factory=dict)

    async def read(self, writer: Writer) -> None:
        """Running experiments come first, as the alerts are about them. What is not read in time is left out."""
        prefix = caller.get().prefix
        with suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(READ_SECONDS):
                self.counts = await writer.read("", lambda repository, _: catalog.count(repository.database, prefix))
                for state in filter(self.counts.get, State):
                    await self._add_arms(writer, await self._add_experiments(writer, state, prefix))

    async def _add_experiments(self, writer: Writer, state: State, prefix: str) -> list[Status]:
        most = self.room // self.per_experiment
        names = await writer.read("", lambda repository, _: catalog.newest(repository.database, state, prefix, most))
        added = []
        for status in filter(None, await brief_statuses(writer, list(names))):
            if (needed := self.per_experiment + len(status.warning_details)) <= self.room:
                self.room -= needed
                added.append(status)
        self.statuses |= {status.name: status for status in added}
        return added

    async def _add_arms(self, writer: Writer, statuses: list[Status]) -> None:
        """All of an experiment's arms or none, so that the shares add up."""
        fitting = []
        for status in statuses:
            settings = status.settings
            each = self.per_arm + self.per_metric * (len(settings.metrics) + bool(settings.guardrail))
            if (
                needed := each * (settings.max_arms or len(settings.arms)) + 2 * self.per_arm * bool(status.rollout)
            ) <= self.room:
                self.room -= needed
                fitting.append(status)
        for start in range(0, len(fitting), _EXPERIMENTS_AT_ONCE):
            batch = fitting[start : start + _EXPERIMENTS_AT_ONCE]
            await asyncio.gather(*(self._fill_in(writer, status) for status in batch))

    async def _fill_in(self, writer: Writer, status: Status) -> None:
        with suppress(StopruleError):  # Deleted since, or unreadable. Its arms count as left out.
            self.statuses[status.name] = await full_status(writer, status.name, status.uid)
