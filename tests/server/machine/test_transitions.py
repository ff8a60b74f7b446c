"""The machine alone, with no server and no SQL."""

import ast
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from stoprule.client import FailedPreconditionError, InvalidArgumentError
from stoprule.policies.core import codec
from stoprule.policies.design.sums import Sums
from stoprule.server.machine import progress as transitions
from stoprule.server.machine.events import Created, Finished
from stoprule.server.machine.progress_parts import Filling, OpenEpoch, Steering
from stoprule.server.machine.pull_records import PullState
from tests.support.driver import Driver
from tests.support.untidy import HOUR, KINDS, PLAIN, WINDOWED, untidy_calls

STORED = (transitions.Progress, OpenEpoch, Filling, Steering)
FIELDS = {name for record in STORED for name in record.__struct_fields__}
CONTAINERS = {"open", "filling", "pending_by_arm", "retired", "weights", "floors", "caps"}
MUTATORS = {*dir(list), *dir(dict)} - {*dir(tuple), "copy", "get", "items", "keys", "values"}


def changes_progress(node):
    def is_field(node, names):
        return isinstance(node, ast.Attribute) and node.attr in names and ast.unparse(node.value) != "self"

    match node:
        case ast.Attribute(ctx=ast.Store() | ast.Del()):
            return is_field(node, FIELDS)
        case ast.Subscript(ctx=ast.Store() | ast.Del()):
            return is_field(node.value, CONTAINERS)
        case ast.Attribute(attr=method) if method in MUTATORS:
            return is_field(node.value, CONTAINERS)
        case ast.Assign(value=value):  # Under another name, a change would not be seen.
            return is_field(value, {"open", "filling", "pending_by_arm"})
    return False


def test_no_other_module_changes_progress():
    home = Path(transitions.__file__)
    found = [
        f"{path.name}:{node.lineno}"
        for path in home.parents[1].rglob("*.py")
        if path != home
        for node in ast.walk(ast.parse(path.read_text()))
        if changes_progress(node)
    ]
    assert not found, "add a transition to Progress, and call it"


@pytest.mark.parametrize(
    "line", ["p.late += 1", "a, e.whole = x", "del p.open[0]", "p.steering.retired.append(1)", "f = e.progress.filling"]
)
def test_each_way_to_change_progress_is_seen(line):
    assert any(map(changes_progress, ast.walk(ast.parse(line))))


def check_invariants(driver):
    progress, rows = driver.progress, driver.experiment.ledger.pulls.starting_at(0, 10**9).view(np.recarray)
    states, pending = Counter(rows.state.tolist()), rows[rows.state == PullState.PENDING]
    assert progress.pending == len(pending)
    assert (progress.expired, progress.released) == (states[PullState.EXPIRED], states[PullState.RELEASED])
    assert progress.pending_by_arm == dict(Counter(pending.arm.tolist()))
    assert all(progress.oldest_id <= pull_id <= progress.last_id for pull_id in pending.id.tolist())
    if driver.result:
        assert (progress.open, progress.filling, progress.due) == ([], {}, None)
        return
    assert [epoch.number - progress.folded for epoch in progress.open] == list(range(len(progress.open)))
    assert Counter({epoch.number: epoch.pending for epoch in progress.open}) == Counter(pending.epoch.tolist())
    assert all(epoch.drawn < epoch.length for epoch in (progress.epoch(f.number) for f in progress.filling.values()))
    assert not progress.can_fold


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_the_invariants_hold_after_every_call(kind, seed):
    driver = Driver(**KINDS[kind])
    for _ in untidy_calls(driver, seed, 150):
        check_invariants(driver)
    assert driver.progress.pulls > 100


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
    assert (driver.progress.folded, len(driver.progress.open) > 2) == (0, True)
    driver.release([first])
    assert driver.progress.folded > 1


def test_a_pull_expires_when_its_window_and_grace_end_unless_expiry_is_held():
    driver = Driver(**WINDOWED, grace=HOUR)
    pull = driver.next()
    driver.wait(HOUR)
    driver.next()
    driver.wait(HOUR - HOUR.resolution)
    assert driver.progress.expired == 0
    driver.wait(HOUR.resolution)
    assert (driver.progress.expired, driver.report(pull.id, 1.0), driver.progress.missed) == (1, "late", 1)
    driver.update(hold_expiry=True)
    driver.jump(9 * HOUR)
    assert driver.progress.expired == 1
    driver.update(hold_expiry=False)
    driver.wait()
    assert driver.progress.expired == 2


def test_a_reward_that_overtakes_its_exposure_is_counted_with_it():
    driver = Driver(**KINDS["leased"])
    lease = driver.lease()
    assert driver.report(unit="ann", reward=1.0, time=driver.micros) == "held"
    assert driver.expose(lease, ["ann", "bo", "ann"])[1] == ["accepted", "accepted", "duplicate"]
    assert (driver.progress.pulls, driver.progress.observations, driver.progress.pending) == (2, 1, 1)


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
    assert not driver.progress.open[0].whole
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
