"""Finding experiments among thousands: by name, by label, and by whether they need attention."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from stoprule.policies.core.warning_details import Severity
from stoprule.server.http.page.pager import Paging
from stoprule.server.runtime.queries import brief_statuses
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import catalog
from stoprule.views.attention import gravity
from stoprule.views.search import is_exactly, matches
from stoprule.wire.types.status import State, Status

ATTENTION = "attention"
"""A tab beside those of the states."""
EXPERIMENTS_A_PAGE = 25
_CHECKS_AT_ONCE, _BRIEF_SECONDS, _LONGER_SECONDS = 100, 0.1, 1.5
_TRUSTED_NANOSECONDS = 10 * 10**9
"""Some warnings come with time alone, so an experiment with no result is looked at again after this long."""


class _Check(NamedTuple):
    revision: int
    time: int
    gravity: Severity | None


_UNCHECKED = _Check(-1, 0, None)


@dataclass(frozen=True)
class Listing:
    rows: list[tuple[catalog.Entry, Status | None]]
    """One page of the tab. The very name that was searched for comes first, and then the gravest or the newest."""
    paging: Paging
    counts: Counter[str]
    """By tab."""
    total: int
    unchecked: int
    """Those of which it is not yet known whether they need attention."""


class Directory:
    """It remembers which experiments need attention, and looks again only at those that may have changed."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._checks: dict[int, _Check] = {}

    async def find(self, prefix: str, search: str, label: str, tab: str, page: int) -> Listing:
        """`search` has words from a name or from a label's KEY=VALUE. `label` is a whole one, or only its key."""
        everything, now = await self._writer.read("", lambda store, now: (catalog.entries(store.database), now))
        self._checks = {entry.key: self._checks[entry.key] for entry in everything if entry.key in self._checks}
        entries = [entry for entry in everything if entry.name.startswith(prefix)]
        if search.strip() or label.strip():
            entries = await self._matching(entries, search, label)
        await self._check_stale(entries, now, _LONGER_SECONDS if tab == ATTENTION else _BRIEF_SECONDS)
        shown = sorted(self._in_tab(entries, tab), key=lambda entry: not is_exactly(search, entry.name))
        paging = Paging.of(len(shown), EXPERIMENTS_A_PAGE, page)
        # The rows are checked afresh before the tabs are counted, so that the two agree.
        rows = await self._check(shown[paging.start : paging.stop], now)
        if tab == ATTENTION:
            rows = [(entry, status) for entry, status in rows if self._last(entry).gravity]
        counts = Counter(entry.state for entry in entries) + Counter({ATTENTION: len(self._in_tab(entries, ATTENTION))})
        return Listing(rows, paging, counts, len(entries), sum(entry.key not in self._checks for entry in entries))

    def _last(self, entry: catalog.Entry) -> _Check:
        return self._checks.get(entry.key, _UNCHECKED)

    def _in_tab(self, entries: list[catalog.Entry], tab: str) -> list[catalog.Entry]:
        if tab != ATTENTION:
            return [entry for entry in entries if tab in ("", entry.state)]
        flagged = (entry for entry in entries if self._last(entry).gravity)
        return sorted(flagged, key=lambda entry: self._last(entry).gravity is not Severity.CRITICAL)

    async def _matching(self, entries: list[catalog.Entry], search: str, label: str) -> list[catalog.Entry]:
        rows = await self._writer.read("", lambda repository, _: catalog.labels(repository.database))
        labels, labelled = defaultdict(list), set()
        for key, name, value in rows:
            labels[key].append(f"{name}={value}")
            if is_exactly(label, name) or is_exactly(label, f"{name}={value}"):
                labelled.add(key)
        return [
            entry
            for entry in entries
            if (not label.strip() or entry.key in labelled) and matches(search, entry.name, *labels[entry.key])
        ]

    async def _check_stale(self, entries: list[catalog.Entry], now: int, seconds: float) -> None:
        """The longest unchecked first. The page's next refresh goes on where this stops."""
        stale = [
            entry
            for entry in entries
            if (check := self._last(entry)).revision != entry.revision
            or (entry.state != State.FINISHED and now - check.time > _TRUSTED_NANOSECONDS)
        ]
        stale.sort(key=lambda entry: self._last(entry).time)
        until = time.monotonic() + seconds
        for start in range(0, len(stale), _CHECKS_AT_ONCE):
            await self._check(stale[start : start + _CHECKS_AT_ONCE], now)
            if time.monotonic() > until:
                return

    async def _check(self, entries: list[catalog.Entry], now: int) -> list[tuple[catalog.Entry, Status | None]]:
        rows = list(zip(entries, await brief_statuses(self._writer, [entry.key for entry in entries]), strict=True))
        for entry, status in rows:
            self._checks[entry.key] = _Check(entry.revision, now, gravity(status) if status else Severity.CRITICAL)
        return rows
