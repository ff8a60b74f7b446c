"""How a log's rows are sorted has no say in its answer."""

import numpy as np
import pyarrow as pa
import pytest

from stoprule.analysis import analyze
from stoprule.policies import AboveThreshold, BeatsControl, Bounded

CONTROL = BeatsControl("a", tolerance=0.05)


def log(rates, size=1500, **columns):
    rng = np.random.default_rng(1)
    arms = rng.integers(2, size=size)
    return pa.table({"arm": np.array(["a", "b"])[arms], "reward": rng.random(size) < np.array(rates)[arms], **columns})


def codes(found):
    return [warning.code for warning in found.warning_details]


def test_a_steady_log_is_judged_whole_and_dates_its_answer_by_the_end_of_a_time():
    found = analyze(log([0.2, 0.4], day=np.arange(1500) // 100), weights="even", goal=CONTROL, steady=True)
    assert (found.arm, found.warnings) == ("b", ())
    assert found.stop.pulls < sum(count.count for count in found.certificate.counts) == 1500
    assert found.stop.time == str(found.stop.pulls // 100 - 1)


@pytest.mark.parametrize(
    ("goal", "outcome", "keys"),
    [
        (CONTROL, "arm", [("arm", "ascending")]),
        (CONTROL, "arm", [("reward", "descending")]),
        (AboveThreshold(0.5), "none", [("reward", "ascending")]),
        (AboveThreshold(0.5), "none", [("arm", "descending"), ("reward", "descending")]),
    ],
)
def test_a_sorted_log_is_shuffled_and_has_no_stopping_time(goal, outcome, keys):
    rows = log([0.2, 0.35], 700)
    clean = analyze(rows, weights="even", goal=goal)
    assert (clean.outcome, clean.stop) == (outcome, None)
    assert analyze(rows.sort_by(keys), weights="even", goal=goal).result == clean.result
    declared = analyze(rows.sort_by(keys), weights="even", goal=goal, in_order=True)
    assert (declared.certificate.evidence, declared.stop) == (clean.certificate.evidence, None)
    assert codes(declared) == ["sorted_rows"]


def test_times_that_follow_the_outcome_are_no_order():
    rows = log([0.2, 0.2]).sort_by("reward").append_column("time", pa.array(np.arange(1500)))
    found = analyze(rows, weights="even", goal=AboveThreshold(0.5))
    assert (found.outcome, codes(found)) == ("none", ["sorted_rows"])


def test_a_sort_within_each_time_changes_nothing():
    rows = log([0.2, 0.2], day=np.arange(1500) // 200)
    clean, again = (
        analyze(own, weights="even", goal=AboveThreshold(0.5))
        for own in (rows, rows.sort_by([("reward", "descending")]))
    )
    assert (again.result, again.stop, clean.outcome) == (clean.result, clean.stop, "none")


@pytest.mark.parametrize("rates", [[0.2, 0.6], [0.05, 0.95]])
def test_arms_that_ran_at_different_times_are_not_compared(rates):
    rows = log(rates)
    found = analyze(rows.append_column("day", pa.array(rows["arm"].to_numpy() == "b").cast("int8")), weights="even")
    assert (found.outcome, found.certificate.claim_parts.reason) == ("inconclusive", "split_changed")


def test_counts_that_do_not_fit_the_weights_are_on_the_certificate():
    found = analyze(log([0.1, 0.9]), weights={"a": 60, "b": 40}, goal=CONTROL)
    assert (found.outcome, codes(found)) == ("inconclusive", ["sample_ratio_mismatch"])


@pytest.mark.parametrize("reward", [{}, {"reward": Bounded(0, 1)}])
def test_a_log_that_has_grown_repeats_its_earlier_bets(reward):
    """So every day's run reads one and the same wealth, and costs no further delta."""
    times = np.datetime64("2026-03-02", "s") + np.arange(6_000) * 150
    rows = log([0.2, 0.3], 6_000, time=times)
    first, later = (analyze(rows[:size], weights="even", goal=CONTROL, **reward) for size in (4_500, 6_000))
    assert first.arm == "b"
    assert first.certificate.evidence == later.certificate.evidence
