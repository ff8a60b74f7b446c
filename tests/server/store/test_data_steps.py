"""What format 3's migration makes of the pulls, receipts and certificates of format 1."""

import json
import random
from contextlib import closing, contextmanager

import grpc
import numpy as np
import pytest

from stoprule.client import DataLossError
from stoprule.server.store import schema
from stoprule.server.store.addresses import open_database
from stoprule.server.store.data_steps import old_pulls, old_receipts
from stoprule.server.store.pull_rows import PullRows
from stoprule.server.store.recent_rows import RecentRows
from stoprule.v1.pulls_pb2 import NextBatchRequest, NextBatchResponse
from stoprule.v1.result_pb2 import Result
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.release.checks import thaw, verified
from tests.release.freezing import FROZEN_AT
from tests.release.pins import FOLDER
from tests.server.store.test_formats import direct
from tests.support.embedded import serving, soon

COLUMNS = ("id", "number", "epoch", "issued", "arm", "state", "reward", "shown")
MISMATCH = (
    "Sample-ratio mismatch: 'b' has fewer pulls counted than its weights explain.",
    "Look for exposures or rewards that go missing by arm, as they bias the answer.",
)
LATE = (
    "Rewards that came after their pulls had expired: 2. If they happened within their windows, leaving them out"
    " biases the answer.",
    "Send event times, and allow a grace period.",
)
FADED = "The evidence for this answer faded during the minimum duration. The effect may have worn off."


@contextmanager
def at_format_2(db, tmp_path):
    """A transaction on the frozen store of format 1, once the release of format 2 has opened it."""
    thaw(FOLDER / "format-1.db.xz", db, tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:2])
        with closing(open_database(db)) as database:
            database.begin()
            yield database
            database.commit()


def key_of(database, name):
    return database.run("SELECT experiment FROM experiments WHERE name = ?", name)[0][0]


def upgraded(db):
    return serving(db, lambda: FROZEN_AT + 10**9)


def scattered_pulls(calls, *, leased):
    """As format 1 issued them: a call's ids start anywhere, even just after those of another epoch or moment."""
    rng, rows, last = random.Random(1), [], 2**60
    for _ in range(calls):
        last += rng.choice([0, 0, 1, 7, 10**6])
        epoch, issued, states = rng.randrange(2), rng.randrange(2), rng.choice([[1], [1, 2, 3], [0, 1, 1]])
        for _ in range(rng.choice([1, 1, 1, 3, 150])):
            last += 1
            reward, shown = rng.choice([None, rng.random()]), rng.randrange(10**18) if leased else 0
            rows.append((last, len(rows) + 1, epoch, issued, rng.randrange(3), rng.choice(states), reward, shown))
    return rows


@pytest.mark.parametrize("name", ["fixed", "leased"])
async def test_pulls_with_ids_anywhere_are_found_and_changed_once_packed(db, tmp_path, monkeypatch, name):
    monkeypatch.setattr(old_pulls, "_PULLS_AT_ONCE", 97)
    rows = scattered_pulls(60, leased=name == "leased")
    with at_format_2(db, tmp_path) as database:
        key = key_of(database, name)
        database.run("DELETE FROM old_pulls WHERE experiment = ?", key)
        database.insert("old_pulls", ("experiment", *COLUMNS), [(key, *row) for row in rows])
    async with upgraded(db) as server:
        settings = (await (await server.client.experiment(name)).status()).settings
    with closing(open_database(db)) as database:
        database.begin()
        pulls, ids = PullRows(database, key, settings, RecentRows()), np.array([row[0] for row in rows])

        def plain(records):
            return [tuple(None if each != each else each for each in row) for row in records[list(COLUMNS)].tolist()]

        assert plain(pulls.find(np.concatenate([ids, ids + 1, ids - 1]))) == rows
        for place in range(0, len(rows), 7):
            later, start = rows[place:], rows[place][0]
            assert plain(pulls.find(ids[place : place + 1])) == later[:1]
            assert plain(pulls.starting_at(start, 5)) == later[:5]
            assert plain(pulls.first_pending(start)) == [row for row in later if row[5] == 0][:1]
        for some in (ids[::3], ids[1:2]):
            with pulls.editing(some) as edited:
                edited["reward"] = -1
        expected = [-1 if place % 3 == 0 or place == 1 else row[6] for place, row in enumerate(rows)]
        assert [row[6] for row in plain(pulls.starting_at(0, len(rows) + 1))] == expected


async def test_old_pulls_are_exported_with_their_epochs_probabilities(db, tmp_path):
    thaw(FOLDER / "format-1.db.xz", db, tmp_path)
    async with upgraded(db) as server:
        experiment = await server.client.experiment("fixed")
        rows = [row async for row in experiment.export_pulls()]
        assert len(rows) == (await experiment.status()).pulls
        assert [row.unit for row in rows[-2:]] == ["u", "v"]
        assert [row.probability for row in rows] == pytest.approx([1 / 3] * len(rows))
        experiment = await server.client.experiment("finished")
        epochs = json.loads(await experiment.export())["epochs"]
        folded = [row async for row in experiment.export_pulls() if row.epoch < len(epochs)]
        assert folded
        assert all(row.probability == epochs[row.epoch]["shares"]["abc".index(row.arm)] for row in folded)


async def test_a_retry_from_before_the_migration_gets_its_reply_and_no_receipt_holds_an_id(db, tmp_path, monkeypatch):
    monkeypatch.setattr(old_receipts, "_RECEIPTS_AT_ONCE", 7)
    monkeypatch.setattr(old_receipts, "_BYTES_AT_ONCE", 200)
    named = NextBatchResponse(units=["u", "v"]).SerializeToString()
    with at_format_2(db, tmp_path) as database:
        before = database.run(
            "SELECT name, uid, request_id, reply FROM old_receipts JOIN experiments USING (experiment)"
            " JOIN identities USING (experiment)"
        )
    async with upgraded(db) as server, grpc.aio.insecure_channel(server.address) as channel:
        pulls = {status.name: status.pulls async for status in server.client.list()}
        batches = [row for row in before if named in row[-1]]
        assert len(batches) > 5
        for name, uid, request_id, reply in batches:
            request = NextBatchRequest(name=name, uid=uid, units=["u", "v"], request_id=request_id)
            assert await ExperimentServiceStub(channel).NextBatch(request) == NextBatchResponse.FromString(reply)
        assert {status.name: status.pulls async for status in server.client.list()} == pulls
    with closing(open_database(db)) as database:
        after = dict(database.run("SELECT request_id, reply FROM receipts"))
    assert after.keys() == {request_id for _, _, request_id, _ in before}
    assert all(after[request_id] == reply for _, _, request_id, reply in before if named not in reply)
    assert not any(named in reply for reply in after.values())


@pytest.mark.parametrize(("is_new", "kept"), [([False, True], [["\0\0" + "2"]]), ([True, False], [])])
def test_a_short_batchs_receipt_is_kept_only_if_it_names_the_start_of_its_request(db, tmp_path, is_new, kept):
    reply = NextBatchResponse(pull_ids=[5, 6], units=["ann", "bob"], is_new=is_new, fallback_arm="a")
    with at_format_2(db, tmp_path) as database:
        database.run("INSERT INTO old_receipts VALUES (1, 'short', ?, ?)", b"12345678", reply.SerializeToString())
    with closing(open_database(db)) as database:
        rows = database.run("SELECT reply FROM receipts WHERE request_id = 'short'")
    assert [NextBatchResponse.FromString(stored).units for (stored,) in rows] == kept


async def test_an_old_certificate_gains_details_and_keeps_its_words(db, tmp_path):
    texts = (" ".join(MISMATCH), " ".join(LATE), FADED)
    with at_format_2(db, tmp_path) as database:
        key = key_of(database, "finished")
        result = Result.FromString(database.run("SELECT result FROM results WHERE experiment = ?", key)[0][0])
        result.certificate.warnings.extend(texts)
        database.run("UPDATE results SET result = ? WHERE experiment = ?", result.SerializeToString(), key)
    async with upgraded(db) as server:
        experiment = await server.client.experiment("finished")
        status = await experiment.status()
        certificate = status.result.certificate
        assert (certificate.claim, certificate.warnings) == (result.certificate.claim, texts)
        assert status.warning_details == certificate.warning_details
        assert [(each.code, each.severity, each.message, each.remedy) for each in status.warning_details] == [
            ("sample_ratio_mismatch", "critical", *MISMATCH),
            ("late_rewards", "critical", *LATE),
            ("evidence_faded", "critical", FADED, "Test it again with a `period` before you act on it."),
        ]
        assert verified(await experiment.export(), tmp_path)["certificate"]["warnings"] == list(texts)


async def test_damaged_and_deleted_experiments_do_not_stop_the_migration(db, tmp_path):
    damaged = {
        "auto": ("experiments", "progress"),
        "window": ("identities", "settings"),
        "finished": ("results", "result"),
    }
    with at_format_2(db, tmp_path) as database:
        for name, (table, column) in damaged.items():
            database.run(f"UPDATE {table} SET {column} = ? WHERE experiment = ?", b"\xc1", key_of(database, name))
        deleted = key_of(database, "control")
        for table in ("experiments", "identities", "labels", "learned"):
            database.run(f"DELETE FROM {table} WHERE experiment = ?", deleted)
        database.run("INSERT INTO trash VALUES (?, 1)", deleted)
    async with upgraded(db) as server:
        for name in damaged:
            with pytest.raises(DataLossError):
                await server.client.experiment(name)
        assert (await (await server.client.experiment("fixed")).status()).pulls == 32
        await soon(lambda: not direct(db, "SELECT 1 FROM trash"))
    for table in schema.LARGE_TABLES:
        assert not direct(db, f"SELECT 1 FROM {table} WHERE experiment = {deleted}")
