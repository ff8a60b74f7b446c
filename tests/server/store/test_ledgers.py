"""What the machine relies on, of the ledger in memory and of the SQL ledger on SQLite and on PostgreSQL alike."""

from contextlib import closing

import numpy as np
import pytest

from stoprule.policies.core.epochs import Epoch, Plan, Tally
from stoprule.policies.core.readings import Outlook
from stoprule.server.machine.ledger import Held, OpenEpoch
from stoprule.server.machine.pull_records import PullState, new_pulls
from stoprule.server.store import catalog
from stoprule.server.store.addresses import open_database
from stoprule.server.store.experiment_rows import ExperimentRows
from stoprule.server.store.sql_ledger import SqlLedger
from tests.support.driver import Driver
from tests.support.memory_ledger import MemoryLedger
from tests.support.untidy import KINDS, untidy_calls

SHARES = np.array([0.25, 0, 0.75])
EPOCH = Epoch(SHARES, Tally.of(3, np.array([0, 2, 2]), np.array([1.0, 0, 1])), np.array([1, 0, 0]), whole=False)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "memory":
        yield None
        return
    db = str(tmp_path / "x.db") if request.param == "sqlite" else request.getfixturevalue("postgres").new_store()
    with closing(open_database(db)) as database:
        database.begin()
        yield database


def sql_ledgers(database):
    return lambda identity: SqlLedger(database, ExperimentRows(database).add(identity), identity)


@pytest.fixture
def experiment(database):
    return Driver(new_ledger=sql_ledgers(database) if database else MemoryLedger, **KINDS["leased"]).experiment


@pytest.fixture
def ledger(experiment):
    """With two epochs, whose pulls are interleaved."""
    ledger = experiment.ledger
    ledger.pulls.add(new_pulls(2, id=[64, 65], number=[1, 2], epoch=0, arm=[2, 0], issued=100, shown=[0, 7]))
    ledger.pulls.add(new_pulls(1, id=128, number=3, epoch=1, arm=1, issued=200, shown=8))
    ledger.pulls.add(new_pulls(1, id=256, number=4, epoch=0, arm=1, issued=300))
    return ledger


def change(ledger, ids, states, rewards):
    with ledger.pulls.editing(np.array(ids)) as pulls:
        pulls["state"], pulls["reward"] = states, rewards


def test_a_pull_is_found_as_it_was_last_changed(ledger):
    change(ledger, [65], PullState.REPORTED, 0.1)
    found = ledger.pulls.find(np.array([128, 65, 66, -1, 2**63 - 1, 65]))
    same = {"id": [65, 128], "number": [2, 3], "epoch": [0, 1], "arm": [0, 1], "issued": [100, 200], "shown": [7, 8]}
    assert found.tobytes() == new_pulls(2, **same, state=[1, 0], reward=[0.1, np.nan]).tobytes()
    assert not len(ledger.pulls.find(np.zeros(0, dtype=np.int64)))


def test_pulls_are_read_in_the_order_of_issue(ledger):
    change(ledger, [256, 65], [PullState.REPORTED, PullState.EXPIRED], [1, np.nan])
    pages = [ledger.pulls.starting_at(at, 3)["id"].tolist() for at in (0, 65, 129, 257)]
    assert pages == [[64, 65, 128], [65, 128, 256], [256], []]
    assert [ledger.pulls.first_pending(at)["id"].tolist() for at in (64, 65, 129)] == [[64], [128], []]
    pulls = ledger.pulls.of_epoch(OpenEpoch(0, 3, first_id=64, last_id=256))
    np.testing.assert_equal(
        [pulls["arm"], pulls["state"], pulls["reward"]], [[2, 0, 1], [0, 1, 2], [np.nan, 1, np.nan]]
    )


def test_a_batch_of_several_blocks_is_changed_in_part(ledger):
    ids = 640 + np.arange(150)
    ledger.pulls.add(new_pulls(150, id=ids, number=ids - 635, epoch=2, arm=ids % 3))
    change(ledger, ids[:130], PullState.REPORTED, ids[:130])
    pulls = ledger.pulls.starting_at(641, 140)
    np.testing.assert_equal([pulls["number"], pulls["arm"]], [ids[1:141] - 635, ids[1:141] % 3])
    np.testing.assert_equal(pulls["reward"], [*ids[1:130], *[np.nan] * 11])
    assert ledger.pulls.first_pending(640)["id"].tolist() == [770]


def test_a_unit_leads_to_its_pull_until_the_ledger_is_pruned(ledger, database):
    ledger.units.add(["ann", "é'"], [65, 128])
    ledger.epochs.add_cohort("monday", b"\0")
    assert ledger.units.ids(["é'", "Ann", "é'"]).tolist() == [128, 0, 128]
    ledger.prune()
    while database and catalog.empty_trash(database, 100):
        pass
    assert (ledger.units.ids(["ann"]).tolist(), len(ledger.pulls.find(np.array([64])))) == ([0], 0)
    assert ledger.epochs.has_cohorts()


def test_a_pull_that_changes_while_it_is_being_pruned_still_goes(ledger, database):
    ledger.prune()
    with ledger.pulls.editing(np.array([64])) as pulls:
        pulls["reward"] = 1
    while database and catalog.empty_trash(database, 100):
        pass
    assert not len(ledger.pulls.find(np.array([64, 65])))


def test_held_rewards_are_given_once_in_the_order_of_arrival(ledger):
    ledger.units.hold([Held("old", 1.0, 1)], now=5)
    ledger.units.hold(first := [Held("bo", 1.0, 9), Held("ann", 2.0, 8, "refund"), Held("cy", 0.0, 3)], now=50)
    ledger.units.hold([Held("bo", 3.0, 7)], now=40)  # The clock went back.
    ledger.units.drop_held(before=50)
    assert ledger.units.take_held(["ann", "bo", "old"]) == [*first[:2], Held("bo", 3, 7)]
    assert ledger.units.take_held(["ann", "bo", "cy"]) == first[2:]


def test_plans_versions_and_cohorts_come_back_as_they_were_given(ledger):
    epochs, plan = ledger.epochs, Plan(SHARES, 4, np.array([2, 2, 0, 2]))
    assert (epochs.version(1), epochs.cohort("monday"), epochs.has_cohorts()) == (None, None, False)
    epochs.add(0, plan)
    epochs.add_version(1, plan)
    epochs.add_cohort("monday", b"\0\xff")
    np.testing.assert_equal([vars(epochs.plan(0)), vars(epochs.version(1))], [vars(plan)] * 2)
    assert (epochs.version(2), epochs.cohort("monday"), epochs.has_cohorts()) == (None, b"\0\xff", True)


def test_the_sums_of_a_cohort_and_of_a_folded_epoch_come_back(ledger):
    for number in (0, 1):
        ledger.epochs.add(number, Plan(SHARES, 4))
    ledger.epochs.save_folded(0, EPOCH, Outlook(), now=1)
    ledger.epochs.save_cohort(1, EPOCH)
    for summary in map(ledger.epochs.summary, (0, 1)):
        np.testing.assert_equal(*(vars(epoch) | {"tally": vars(epoch.tally)} for epoch in (summary, EPOCH)))


def test_only_what_was_saved_has_been_learned(experiment):
    epochs, monitor = experiment.ledger.epochs, experiment.monitor
    monitor.fold(EPOCH)
    assert not epochs.learned(experiment.settings).totals.count.any()
    epochs.save_learned(monitor)
    assert epochs.learned(experiment.settings).save() == monitor.save()


@pytest.mark.parametrize("kind", KINDS)
def test_untidy_calls_get_the_same_replies_from_memory_and_from_sql(db, kind):
    with closing(open_database(db)) as database:
        database.begin()
        memory, sql = Driver(**KINDS[kind]), Driver(new_ledger=sql_ledgers(database), **KINDS[kind])
        assert list(untidy_calls(memory, 1, 120)) == list(untidy_calls(sql, 1, 120))
        assert (memory.progress, memory.status(), memory.events) == (sql.progress, sql.status(), sql.events)
        assert memory.progress.epochs.folded
