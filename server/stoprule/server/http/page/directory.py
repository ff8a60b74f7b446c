"""Finding experiments among thousands: by name, by label, and by whether they need attention."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from stoprule.server.runtime.queries import brief_statuses
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import catalog
from stoprule.views.recommendation import needs_attention
from stoprule.wire.types.status import State

ATTENTION = "attention"
"""A tab beside those of the states."""
_CHECKS_AT_ONCE, _BRIEF_SECONDS, _LONGER_SECONDS = 100, 0.1, 1.5
_TRUSTED_SECONDS = 600
"""Some warnings come with time alone, so a running experiment is looked at again after this long."""


class _Check(NamedTuple):
    revision: int
    time: float
    needs_attention: bool


@dataclass(frozen=True)
class Listing:
    names: dict[int, str]
    """Of those in the tab, by key. The one that has the very name searched for comes first, and then the newest."""
    counts: Counter[str]
    """By tab."""
    total: int
    unchecked: int
    """Those of which it is not yet known whether they need attention."""


class Directory:
    """It remembers which experiments need attention, and looks again only at those that have changed."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._checks: dict[int, _Check] = {}

    async def find(self, prefix: str, search: str, label: str, tab: str) -> Listing:
        """`search` is any part of a name or of a label's KEY=VALUE. `label` is a whole one, or only its key."""
        everything = await self._writer.read("", lambda repository, _: catalog.entries(repository.database))
        self._checks = {entry.key: self._checks[entry.key] for entry in everything if entry.key in self._checks}
        entries, wanted = [entry for entry in everything if entry.name.startswith(prefix)], search.strip().casefold()
        if wanted or label.strip():
            entries = await self._matching(entries, wanted, label.strip())
        await self._check(entries, _LONGER_SECONDS if tab == ATTENTION else _BRIEF_SECONDS)
        checks = [(entry, self._checks.get(entry.key)) for entry in entries]
        flagged = [entry for entry, check in checks if check and check.needs_attention]
        shown = flagged if tab == ATTENTION else [entry for entry in entries if tab in ("", entry.state)]
        shown.sort(key=lambda entry: entry.name.casefold() != wanted)
        counts = Counter(entry.state for entry in entries) + Counter({ATTENTION: len(flagged)})
        unchecked = sum(check is None for _, check in checks)
        return Listing({entry.key: entry.name for entry in shown}, counts, len(entries), unchecked)

    async def _matching(self, entries: list[catalog.Entry], wanted: str, label: str) -> list[catalog.Entry]:
        rows = await self._writer.read("", lambda repository, _: catalog.labels(repository.database))
        found = {key for key, name, value in rows if wanted in f"{name}={value}".casefold()}
        labelled = {key for key, name, value in rows if label in (name, f"{name}={value}")}
        return [
            entry
            for entry in entries
            if (entry.key in found or wanted in entry.name.casefold()) and (not label or entry.key in labelled)
        ]

    async def _check(self, entries: list[catalog.Entry], seconds: float) -> None:
        """The longest unchecked first. The page's next refresh goes on where this stops."""
        now, never = time.monotonic(), _Check(-1, -1, False)
        stale = [
            entry
            for entry in entries
            if (check := self._checks.get(entry.key, never)).revision != entry.revision
            or (entry.state != State.FINISHED and now - check.time > _TRUSTED_SECONDS)
        ]
        stale.sort(key=lambda entry: self._checks.get(entry.key, never).time)
        for start in range(0, len(stale), _CHECKS_AT_ONCE):
            some = stale[start : start + _CHECKS_AT_ONCE]
            if time.monotonic() > now + seconds:
                return
            statuses = await brief_statuses(self._writer, [entry.key for entry in some])
            for entry, status in zip(some, statuses, strict=True):
                self._checks[entry.key] = _Check(entry.revision, now, status is None or needs_attention(status))
