"""A unit that is appended, on its way to the index or in it is one and the same to every call."""

import random
from pathlib import Path

import pytest

from stoprule.client import Layer, NotFoundError
from stoprule.server.api import pull_pages
from stoprule.server.store import fresh_units
from stoprule.server.store.copies import back_up, transfer
from stoprule.server.store.sqlite import Sqlite
from tests.server.store.test_formats import direct
from tests.support.embedded import SETTINGS, serving, soon

ENDLESS = SETTINGS | {"max_backlog": 10**6, "delta": 1e-30}


class Crowd:
    """Random ids, some of them the start of others, with the pulls that they got."""

    def __init__(self, db):
        self.db, self.pulls, self._rng = str(db), {}, random.Random(1)

    async def enrol(self, server, count, **settings):
        experiment = await server.client.create("x", **ENDLESS | settings)
        stems = [f"{self._rng.choice('aZé😀')}{self._rng.getrandbits(64):x}" for _ in range(count // 2)]
        batch = await experiment.next_batch(units=[*stems, *(f'{stem}"+' for stem in stems)])
        assert all(batch.is_new)
        self.pulls.update(zip(batch.units, zip(batch.ids, batch.arms, strict=True), strict=True))
        return experiment

    async def start_a_move(self, server, **settings):
        """The index has the first thousand. The move ends at the next call but one."""
        for count in (1_000, 40, 40, 40, 20):
            experiment = await self.enrol(server, count, **settings)
        return experiment

    async def check(self, server):
        experiment = await server.client.experiment("x")
        batch = await experiment.next_batch(units=list(self.pulls))
        assert list(zip(batch.ids, batch.arms, strict=True)) == list(self.pulls.values())
        assert not any(batch.is_new)
        for unit in (next(iter(self.pulls)), *list(self.pulls)[-21:-19]):
            assert (await experiment.next(unit)).id == self.pulls[unit][0]
        exported = {row.unit: (row.pull_id, row.arm) async for row in experiment.export_pulls() if row.unit}
        assert exported == self.pulls

    def places(self):
        """The units in the index, and those in appended rows."""
        rows = direct(self.db, "SELECT units FROM fresh_units")
        appended = {unit for (text,) in rows for unit in text.decode().split("\0") if unit}
        return {unit for (unit,) in direct(self.db, "SELECT unit FROM units")}, appended


@pytest.fixture
def crowd(tmp_path, monkeypatch):
    monkeypatch.setattr(pull_pages, "ROWS", 100)
    return Crowd(tmp_path / "x.db")


async def test_units_keep_their_pulls_through_moves_and_through_restarts_within_them(crowd):
    async with serving(crowd.db) as server:
        await crowd.start_a_move(server)
        await crowd.check(server)
    indexed, appended = crowd.places()
    assert (len(indexed), len(appended), len(indexed & appended)) == (1_080, 140, 80)
    async with serving(crowd.db) as server:
        await crowd.check(server)
        for count in (2, 40, 10, 40, 400, 2, 100, 100, 100):
            await crowd.enrol(server, count)
        await crowd.check(server)
    indexed, later = crowd.places()
    assert appended <= indexed - later
    async with serving(crowd.db) as server:
        await crowd.check(server)


async def test_a_commit_that_fails_within_a_move_loses_no_unit(crowd, monkeypatch):
    commit, failures = Sqlite.commit, []

    def failing(database):
        if not failures and not database.reading and not database.run("SELECT 1 FROM fresh_units WHERE number = 1"):
            failures.append(Sqlite.failures[0]("disk I/O error"))
            raise failures[0]
        commit(database)

    async with serving(crowd.db) as server:
        await crowd.start_a_move(server)
        monkeypatch.setattr(Sqlite, "commit", failing)
        await crowd.enrol(server, 20)
        assert failures
        await crowd.check(server)


async def test_forgetting_leaves_no_trace_wherever_the_unit_is(crowd, tmp_path):
    async with serving(crowd.db) as server:
        experiment = await crowd.start_a_move(server)
        moving = sorted(unit for unit in list(crowd.pulls)[1_000:1_120] if unit.endswith("+"))
        gone = [moving[0], moving[-1], *list(crowd.pulls)[-20:]]  # Yet to move, moved, and the whole of the last row.
        assert await server.client.forget(moving[1][:-1]) == []
        for unit in gone:
            assert await server.client.forget(unit) == ["x"]
            del crowd.pulls[unit]
            with pytest.raises(NotFoundError):
                await experiment.report(unit=unit, reward=1)
        back_up(Path(crowd.db), tmp_path / "backup.db")
        for _ in range(6):
            await crowd.enrol(server, 40)
        await crowd.check(server)
        stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert moving[1].encode() in stored
    assert [unit for unit in gone if unit.encode() in stored] == []


async def test_a_transfer_within_a_move_takes_every_unit(crowd, postgres):
    async with serving(crowd.db) as server:
        await crowd.start_a_move(server)
    counts = transfer(Path(crowd.db), url := postgres.new_store())
    assert (counts["units"], counts["fresh_units"]) == (1_140, 0)
    async with serving(url) as server:
        await crowd.check(server)


async def test_a_layers_units_are_never_appended(crowd):
    async with serving(crowd.db) as server:
        await crowd.start_a_move(server, layer=Layer("page", 0, 1))
    assert crowd.places() == (set(crowd.pulls), set())


async def test_however_large_the_experiment_few_units_wait_and_deleting_it_removes_them(crowd, monkeypatch):
    monkeypatch.setattr(fresh_units, "MOST", 30)
    async with serving(crowd.db) as server:
        for count in (1_000, *[10] * 20):
            experiment = await crowd.enrol(server, count)
            assert len(direct(crowd.db, "SELECT 1 FROM fresh_units")) <= 4
        await experiment.delete()
        await soon(lambda: crowd.places() == (set(), set()))
