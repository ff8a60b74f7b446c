"""The machine alone, with no server and no SQL."""

import ast
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from stoprule.client import FailedPreconditionError, InvalidArgumentError
from stoprule.policies.core import codec
from stoprule.policies.design.sums import Sums
from stoprule.server.machine import progress as progress_module
from stoprule.server.machine.events import Created, Finished
from stoprule.server.machine.pull_records import PullState
from tests.support.driver import Driver
from tests.support.untidy import HOUR, KINDS, PLAIN, WINDOWED, untidy_calls

MACHINE = Path(progress_module.__file__).parent
RECORDS = [*MACHINE.glob("*/records.py"), MACHINE / "progress.py", MACHINE / "ledger.py"]
DECLARED = {
    field.target.id: ast.unparse(field.annotation)
    for path in RECORDS
    for record in ast.walk(ast.parse(path.read_text()))
    if isinstance(record, ast.ClassDef) and "Struct" in map(ast.unparse, record.bases)
    for field in record.body
    if isinstance(field, ast.AnnAssign)
}
CONTAINERS = {name for name, kind in DECLARED.items() if kind.startswith(("list", "dict", "Mapping"))}
OWN = {"self", "tally"}
"""Names of things that are no stored records, and whose fields have the same names."""
MUTATORS = {*dir(list), *dir(dict)} - {*dir(tuple), "copy", "get", "items", "keys", "values"}


def changes_a_record(node):
    def is_field(node, names):
        return isinstance(node, ast.Attribute) and node.attr in names and ast.unparse(node.value) not in OWN

    match node:
        case ast.Attribute(ctx=ast.Store() | ast.Del()):
            return is_field(node, DECLARED)
        case ast.Subscript(ctx=ast.Store() | ast.Del()):
            return is_field(node.value, CONTAINERS)
        case ast.Attribute(attr=method) if method in MUTATORS:
            return is_field(node.value, CONTAINERS)
        case ast.Assign(value=value):  # Under another name, a change would not be seen.
            return is_field(value, {"open", "filling", "pending_by_arm"})
    return False


def test_only_a_record_changes_itself():
    found = [
        f"{path.name}:{ast.unparse(node)}"
        for path in [*MACHINE.rglob("*.py"), *(MACHINE.parent / "api").glob("*.py")]
        if path not in RECORDS
        for node in ast.walk(ast.parse(path.read_text()))
        if changes_a_record(node)
    ]
    assert not found, "add a transition to the record, and call it"


@pytest.mark.parametrize(
    "line", ["p.late += 1", "a, e.whole = x", "del p.open[0]", "p.steering.retired.append(1)", "f = p.epochs.filling"]
)
def test_each_way_to_change_a_record_is_seen(line):
    assert any(map(changes_a_record, ast.walk(ast.parse(line))))


def check_invariants(driver):
    progress, rows = driver.progress, driver.experiment.ledger.pulls.starting_at(0, 10**9).view(np.recarray)
    states, pending = Counter(rows.state.tolist()), rows[rows.state == PullState.PENDING]
    assert progress.pulls.pending == len(pending)
    assert (progress.rewards.expired, progress.rewards.released) == (
        states[PullState.EXPIRED],
        states[PullState.RELEASED],
    )
    assert progress.pulls.pending_by_arm == dict(Counter(pending.arm.tolist()))
    assert all(progress.pulls.oldest_id <= pull_id <= progress.pulls.last_id for pull_id in pending.id.tolist())
    if driver.result:
        assert (progress.epochs.open, progress.epochs.filling, progress.clock.due) == ([], {}, None)
        return
    assert [epoch.number - progress.epochs.folded for epoch in progress.epochs.open] == list(
        range(len(progress.epochs.open))
    )
    assert Counter({epoch.number: epoch.pending for epoch in progress.epochs.open}) == Counter(pending.epoch.tolist())
    assert all(
        epoch.drawn < epoch.length for epoch in (progress.epochs.filled_by(key) for key in progress.epochs.filling)
    )
    assert not progress.epochs.can_fold


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_the_invariants_hold_after_every_call(kind, seed):
    driver = Driver(**KINDS[kind])
    for _ in untidy_calls(driver, seed, 150):
        check_invariants(driver)
    assert driver.progress.pulls.issued > 100


def finish(driver, between=lambda: None):
    while not driver.result:
        batch = driver.next_batch(20)
        between()
        driver.report_batch(batch.ids, [float(arm == "b") for arm in batch.arms])
    return driver.result


def test_a_result_is_announced_once_and_never_changes():
    driver = Driver(**PLAIN)
    result = finish(driver)
    assert result.arm == driver.next().arm == "b"
    list(untidy_calls(driver, 1, 50))
    assert [event for event in driver.events if isinstance(event, Created | Finished)] == [
        Created("x"),
        Finished("x", result),
    ]
    assert driver.result == result


def test_restarts_change_nothing():
    driver = Driver(**PLAIN)
    assert finish(driver, driver.restart) == finish(Driver(**PLAIN))


def test_no_epoch_folds_before_an_older_one_is_complete():
    driver = Driver(**PLAIN)
    first, *others = driver.next_batch(500).ids
    driver.report_batch(others, [0.0] * len(others))
    assert (driver.progress.epochs.folded, len(driver.progress.epochs.open) > 2) == (0, True)
    driver.release([first])
    assert driver.progress.epochs.folded > 1


def test_a_pull_expires_when_its_window_and_grace_end_unless_expiry_is_held():
    driver = Driver(**WINDOWED, grace=HOUR)
    pull = driver.next()
    driver.wait(HOUR)
    driver.next()
    driver.wait(HOUR - HOUR.resolution)
    assert driver.progress.rewards.expired == 0
    driver.wait(HOUR.resolution)
    assert (driver.progress.rewards.expired, driver.report(pull.id, 1.0), driver.progress.rewards.missed) == (
        1,
        "late",
        1,
    )
    driver.update(hold_expiry=True)
    driver.jump(9 * HOUR)
    assert driver.progress.rewards.expired == 1
    driver.update(hold_expiry=False)
    driver.wait()
    assert driver.progress.rewards.expired == 2


def test_a_reward_that_overtakes_its_exposure_is_counted_with_it():
    driver = Driver(**KINDS["leased"])
    lease = driver.lease()
    assert driver.report(unit="ann", reward=1.0, time=driver.micros) == "held"
    assert driver.expose(lease, ["ann", "bo", "ann"])[1] == ["accepted", "accepted", "duplicate"]
    assert (driver.progress.pulls.issued, driver.progress.rewards.observations, driver.progress.pulls.pending) == (
        2,
        1,
        1,
    )


def test_a_cohort_is_folded_once():
    driver, sums = Driver(**PLAIN), {"a": Sums(10, 4, 4), "b": Sums(12, 5, 5), "c": Sums(8, 2, 2)}
    assert [driver.report_cohort("monday", dict.fromkeys(sums, 1), sums) for _ in "12"] == ["accepted", "duplicate"]
    assert [arm.count for arm in driver.status().arms] == [10, 12, 8]


def test_controls_decide_what_is_issued():
    driver = Driver(**PLAIN)
    driver.next()
    driver.pause()
    assert driver.next().reason == "paused"
    driver.resume()
    driver.retire("c")
    assert set(driver.next_batch(100).arms) == {"a", "b"}
    assert not driver.progress.epochs.open[0].whole
    driver.cancel()
    driver.prune()
    assert (driver.next().result.outcome, driver.report(1, 1.0)) == ("cancelled", "late")


def test_a_refusal_leaves_no_trace():
    driver = Driver(**PLAIN)
    pull = driver.next()
    before = codec.encode(driver.progress), driver.events.copy()
    for call in (
        lambda: driver.next_for_units(["ann", ""]),
        lambda: driver.report_batch([pull.id], [1.0, 0.0]),
        lambda: driver.update(floors={"a": 0.1}, hold_expiry=True),
        lambda: driver.retire("d"),
        driver.lease,
        driver.prune,
    ):
        with pytest.raises((InvalidArgumentError, FailedPreconditionError)):
            call()
        assert (codec.encode(driver.progress), driver.events) == before
