"""The units that a turn's calls name. One query finds them all, as a round trip for each experiment would cost more."""

from collections.abc import Iterable, Sequence

from stoprule.server.store.database import Database


class ForeseenUnits:
    """It lasts for one transaction, in which no unit may be erased, and none appended."""

    def __init__(self, database: Database, wanted: Sequence[tuple[int, str]]) -> None:
        """Each unit comes after its experiment's key."""
        self._database, self._wanted = database, [pair for pair in wanted if "\0" not in pair[1]]
        self._ids: dict[tuple[int, str], int] = {}

    def ids(self, key: int, units: Sequence[str]) -> list[int] | None:
        """Each unit's pull or 0, if all of them were foreseen."""
        if wanted := self._wanted:
            rows = self._database.find_pairs("units", ("experiment", "unit", "pull"), "unit", wanted)
            self._wanted, self._ids = [], dict.fromkeys(wanted, 0) | {row[:2]: row[2] for row in rows}
        try:
            return [self._ids[key, unit] for unit in units]
        except KeyError:
            return None

    def note_added(self, key: int, ids: Iterable[tuple[str, int]]) -> None:
        self._ids.update(((key, unit), pull) for unit, pull in ids)
