"""Logs with a column of probabilities, and our own export."""

from datetime import timedelta
from itertools import count, islice

import numpy as np
import pyarrow as pa
import pytest

from stoprule.analysis import analyze
from stoprule.cli import pull_files
from stoprule.client import Client
from stoprule.policies import BeatsControl, Binary, InvalidArgumentError
from stoprule.policies.design.metrics import Metric

ARMS = {"-10%": 0.3, "+10%": 0.45, "=": 0.25}
GOAL = BeatsControl("-10%", tolerance=0.01)


@pytest.fixture(scope="module", params=["anonymous", "units"])
def served(server, request):
    """A three-arm run under `auto`, in which some pulls are released and some expire."""
    rng, units = np.random.default_rng(0), map(str, count())
    with Client(server.address) as client:
        experiment = client.create(
            f"exported-{request.param}",
            arms=list(ARMS),
            goal=GOAL,
            reward=Binary(),
            metrics={"refund": Metric(Binary())},
            seed=1,
        )
        while not experiment.status().result:
            batch = (
                experiment.next_batch(40)
                if request.param == "anonymous"
                else experiment.next_batch(units=list(islice(units, 40)))
            )
            if not len(batch.ids):
                break
            experiment.release(batch.ids[0])
            if rng.random() < 0.2:
                experiment.expire(batch.ids[1])
            ids, rates = batch.ids[1:], np.array([ARMS[arm] for arm in batch.arms[1:]])
            experiment.report_batch(ids, (1.0 * (rng.random(len(ids)) < 0.1)).tolist(), metric="refund")
            experiment.report_batch(ids, (1.0 * (rng.random(len(ids)) < rates)).tolist())
        return experiment.status(), list(experiment.export_pulls())


@pytest.mark.parametrize("lines", [lambda rows: pull_files.csv_lines(rows, ["refund"]), pull_files.json_lines])
def test_an_export_reads_back_with_only_the_goal_and_agrees_with_the_server(served, lines, tmp_path):
    status, rows = served
    (tmp_path / "pulls").write_text("\n".join(lines(rows)))
    found = analyze(tmp_path / "pulls", goal=GOAL)
    assert (found.arm, status.result.arm) == ("+10%", "+10%")
    assert [own.count for own in found.certificate.counts] == [
        own.count for own in sorted(status.result.certificate.counts, key=lambda own: own.arm)
    ]
    assert found.certificate.evidence[0].statistic == pytest.approx(status.result.certificate.evidence[0].statistic)
    for ours, theirs in ((found.arms, status.arms), (found.metrics["refund"].arms, status.metrics["refund"].arms)):
        lifts = [{arm.arm: arm.lift and arm.lift.value for arm in own} for own in (ours, theirs)]
        assert lifts[0] == pytest.approx(lifts[1], abs=0.005)


def test_an_export_is_used_up_to_its_first_pending_pull(served, tmp_path):
    lines = list(pull_files.csv_lines(served[1], ["refund"]))
    place = next(place for place, row in enumerate(served[1], 1) if row.epoch == 3 and row.state == "reported")
    lines[place] = lines[place].replace("reported", "pending")
    (tmp_path / "pulls").write_text("\n".join(lines))
    found = analyze(tmp_path / "pulls", goal=GOAL)
    assert found.result.pulls == sum(row.epoch < 3 and row.state != "released" for row in served[1])
    assert "pending_pulls" in [warning.code for warning in found.warning_details]


def test_an_export_may_lack_an_arm_that_was_never_drawn(tmp_path):
    rows = [
        f"{pull},'+{pull},{arm},0.3333333333333333,0,2026-12-29T14:15:34.972223Z,,reported,,{reward},0.0"
        for pull, (arm, reward) in enumerate([("'+10%", -2.46), ("'-10%", 2.39)])
    ]
    (tmp_path / "pulls").write_text("\n".join([*pull_files.csv_lines([], ["refund"]), *rows]))
    found = analyze(tmp_path / "pulls", goal=GOAL)
    assert [(arm.arm, arm.raw_mean) for arm in found.arms] == [("-10%", 2.39), ("+10%", -2.46)]
    assert found.metrics["refund"].observations == 2


def ramp(lift):
    """The new arm's share goes from 10% to 90% just as the level rises, so its raw mean flatters it."""
    rng, size = np.random.default_rng(0), 14_000
    late = np.arange(size) >= size // 2
    share = np.where(late, 0.9, 0.1)
    new = rng.random(size) < share
    return pa.table(
        {
            "time": np.datetime64("2026-03-02", "ms")
            + np.arange(size) * (timedelta(days=7) // size // timedelta(milliseconds=1)),
            "arm": np.where(new, "new", "old"),
            "propensity": np.where(new, share, 1 - share).round(3),
            "reward": rng.random(size) < np.where(late, 0.5, 0.2) + lift * new,
        }
    )


@pytest.mark.parametrize(("lift", "outcome"), [(0, "none"), (0.1, "arm")])
def test_an_adaptive_log_is_judged_by_its_probabilities(lift, outcome):
    found = analyze(ramp(lift), goal=BeatsControl("old", tolerance=0.08))
    assert (found.outcome, found.warnings) == (outcome, ())
    assert found.arms[1].raw_mean - found.arms[0].raw_mean > lift + 0.2
    assert found.arms[1].lift.value == pytest.approx(lift, abs=0.03)


def test_probabilities_that_the_counts_belie_withhold_the_answer():
    found = analyze(ramp(0).set_column(2, "propensity", pa.array(np.full(14_000, 0.5))), goal=BeatsControl("old"))
    assert (found.outcome, found.warning_details[0].code) == ("inconclusive", "sample_ratio_mismatch")


@pytest.mark.parametrize(
    ("chances", "message"),
    [([0.5, 0.5, None], "every row needs the probability"), ([0.5, 0.7, 0.5], "do not add up to 1")],
)
def test_probabilities_that_cannot_be_right_are_refused(chances, message):
    with pytest.raises(InvalidArgumentError, match=message):
        analyze(pa.table({"time": [1, 2, 3], "arm": [*"aba"], "reward": [0, 1, 0], "probability": chances}))
