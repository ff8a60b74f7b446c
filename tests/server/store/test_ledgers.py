"""What the machine relies on, of the ledger in memory and of the SQL ledger on SQLite and on PostgreSQL alike."""

from contextlib import closing

import numpy as np
import pytest

from stoprule.policies.core.epochs import Epoch, Plan, Tally
from stoprule.policies.core.readings import Outlook
from stoprule.server.machine.ledger import PullRow, PullState
from stoprule.server.machine.progress import OpenEpoch
from stoprule.server.store import catalog
from stoprule.server.store.addresses import open_database
from stoprule.server.store.experiment_rows import ExperimentRows
from stoprule.server.store.sql_ledger import SqlLedger
from tests.support.driver import Driver
from tests.support.memory_ledger import MemoryLedger
from tests.support.untidy import KINDS, PLAIN, untidy_calls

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
    return Driver(new_ledger=sql_ledgers(database) if database else MemoryLedger, **PLAIN).experiment


@pytest.fixture
def ledger(experiment):
    """With two epochs, whose pulls are interleaved."""
    ledger = experiment.ledger
    ledger.pulls.add(10, 1, 0, [2, 0], now=100)
    ledger.pulls.add(20, 3, 1, [1], now=200)
    ledger.pulls.add(30, 4, 0, [1], now=300)
    return ledger


def test_a_pull_is_found_as_it_was_last_changed(ledger):
    ledger.pulls.set_shown([11, 20], [7, 8])
    ledger.pulls.change({11: (PullState.REPORTED, 0.1)})
    assert ledger.pulls.find([11, 12, 20, 11]) == {
        11: PullRow(11, 2, 0, 0, 100, PullState.REPORTED, 0.1, 7),
        20: PullRow(20, 3, 1, 1, 200, PullState.PENDING, None, 8),
    }
    assert ledger.pulls.find([]) == {}


def test_pulls_are_read_in_the_order_of_issue(ledger):
    ledger.pulls.change({30: (PullState.EXPIRED, None), 11: (PullState.REPORTED, 1.0)})
    assert [[pull.id for pull in ledger.pulls.starting_at(at, 2)] for at in (0, 11, 21, 31)] == [
        [10, 11],
        [11, 20],
        [30],
        [],
    ]
    assert [pull and pull.id for pull in map(ledger.pulls.first_pending, (10, 11, 21))] == [10, 20, None]
    outcomes = ledger.pulls.outcomes(OpenEpoch(0, 3, first_id=10, last_id=30))
    np.testing.assert_equal(outcomes, ([2, 0, 1], [0, 1, 2], [np.nan, 1, np.nan]))


def test_a_unit_leads_to_its_pull_until_the_ledger_is_pruned(ledger, database):
    ledger.units.add({"ann": 11, "é'": 20})
    ledger.epochs.add_cohort("monday", b"\0")
    assert {unit: pull.id for unit, pull in ledger.units.pulls(["é'", "Ann", "é'"]).items()} == {"é'": 20}
    ledger.prune()
    while database and catalog.empty_trash(database, 100):
        pass
    assert ledger.units.pulls(["ann"]) == ledger.pulls.find([10]) == {}
    assert ledger.epochs.has_cohorts()


def test_held_rewards_are_given_once_in_the_order_of_arrival(ledger):
    ledger.units.hold([("old", 1.0, 1)], now=5)
    ledger.units.hold([("bo", 1.0, 9), ("ann", 2.0, 8), ("cy", 0.0, 3)], now=50)
    ledger.units.hold([("bo", 3.0, 7)], now=40)  # The clock went back.
    ledger.units.drop_held(before=50)
    assert ledger.units.take_held(["ann", "bo", "old"]) == [("bo", 1, 9), ("ann", 2, 8), ("bo", 3, 7)]
    assert ledger.units.take_held(["ann", "bo", "cy"]) == [("cy", 0, 3)]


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
    assert not epochs.learned().totals.count.any()
    epochs.save_learned(monitor)
    assert epochs.learned().save() == monitor.save()


@pytest.mark.parametrize("kind", KINDS)
def test_untidy_calls_get_the_same_replies_from_memory_and_from_sql(db, kind):
    with closing(open_database(db)) as database:
        database.begin()
        memory, sql = Driver(**KINDS[kind]), Driver(new_ledger=sql_ledgers(database), **KINDS[kind])
        assert list(untidy_calls(memory, 1, 120)) == list(untidy_calls(sql, 1, 120))
        assert (memory.progress, memory.status(), memory.events) == (sql.progress, sql.status(), sql.events)
        assert memory.progress.folded
