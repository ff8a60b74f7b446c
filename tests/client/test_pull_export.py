"""A row for each pull, from both clients and the command line."""

import csv
import io
import json
from datetime import UTC, datetime

import grpc
import pytest

from stoprule.client import BeatsControl, Binary, Bounded, Client, Metric
from stoprule.client.calls import pull_export
from stoprule.v1.units_pb2 import ExportPullsRequest
from tests.cli.running import Cli

NAMES = ["=1+1", " @SUM(A1)", "-5", "+x", "\t=1", "'quoted", 'a";=1+1', "line\r\nbreak", "用户", "\x1b[2J"]


def test_every_pull_comes_once_in_order_with_its_own_unit(client, name, settings, monkeypatch):
    monkeypatch.setattr(pull_export, "RUN", 1_500)
    experiment = client.create(name, **settings, policy="fixed", weights={"bad": 1, "good": 3})
    units = [f"user-{number * 7_919 % 4_500}" for number in range(4_500)]
    first, nameless = experiment.next_batch(units=units[:4_000], covariates=range(4_000)), experiment.next_batch(3)
    last = experiment.next_batch(units=units[4_000:])
    rows = experiment.export_pulls()
    found = [next(rows)]
    experiment.next("too late")
    found += rows
    assert [row.pull_id for row in found] == first.ids + nameless.ids + last.ids
    assert [row.arm for row in found] == first.arms + nameless.arms + last.arms
    assert [row.unit for row in found] == [*first.units, None, None, None, *last.units]
    assert [row.covariate for row in found] == [*range(4_000), *[None] * 503]
    assert {(row.arm, row.probability) for row in found} == {("bad", 0.25), ("good", 0.75)}


def test_a_row_says_what_became_of_its_pull(client, name, leased):
    began, metrics = datetime.now(UTC), {"spend": Metric(Bounded(0, 10, clip=True), combine="sum")}
    experiment = client.create(name, **leased, metrics=metrics)
    local = experiment.local()
    for unit in "abcd":
        local.assign(unit)
    for value in (7, 8):
        local.report("a", value, metric="spend")
    local.report("b", 1)
    local.close()
    a, b, c, d = experiment.export_pulls()
    assert began <= a.exposure_time <= a.issue_time <= datetime.now(UTC)
    experiment.expire(b.pull_id)
    experiment.expire(c.pull_id)
    experiment.release(d.pull_id)
    assert experiment.report(unit="c", reward=1) == "late"
    assert [(row.state, row.reward, row.metrics["spend"]) for row in experiment.export_pulls()] == [
        ("pending", None, 15),
        ("reported", 1, None),
        ("expired", None, None),
        ("released", None, None),
    ]


def test_a_probability_is_the_one_drawn_with_through_a_withdrawal_and_a_rollout(client, name):
    goal = BeatsControl("a", tolerance=0.01)
    experiment = client.create(name, ["a", "b", "c"], goal, Binary(), policy="fixed", weights={"a": 1, "b": 1, "c": 2})
    before = experiment.next_batch(60)
    experiment.retire("c", now=True)
    experiment.report_batch(before.ids[:30], [0] * 30)
    experiment.cancel()
    experiment.rollout("b", holdout=0.125)
    after = experiment.next_batch(60)
    expected = [{"c": 0.5}.get(arm, 0.25) for arm in before.arms] + [
        {"a": 0.125, "b": 0.875}[arm] for arm in after.arms
    ]
    assert [row.probability for row in experiment.export_pulls()] == expected


@pytest.fixture
def hostile(server, name, settings):
    with Client(server.address) as client:
        experiment = client.create(name, **settings | {"arms": ["=a", "=b"]}, metrics={"=m": Metric(Bounded(-9, 9))})
        experiment.next_batch(units=NAMES)
        experiment.report(unit="-5", reward=-2.5, metric="=m")
        yield experiment


def test_no_name_in_the_csv_is_a_formula_and_every_one_can_be_got_back(server, hostile, tmp_path):
    cli, file = Cli(server.address), tmp_path / "pulls.csv"
    cli("export --pulls", hostile.name, "-o", file)
    assert cli("export --pulls", hostile.name).stdout_bytes == file.read_bytes()
    rows = list(csv.DictReader(io.StringIO(file.read_bytes().decode(), newline="")))
    assert [row["unit"] for row in rows] == ["'" + unit for unit in NAMES[:6]] + NAMES[6:]
    assert ({row["arm"][:2] for row in rows}, rows[2]["metric_=m"], rows[0]["reward"]) == ({"'="}, "-2.5", "")
    cli("export --pulls", hostile.name, "-o", file := tmp_path / "pulls.jsonl")
    assert [json.loads(line)["unit"] for line in file.read_text("ascii").splitlines()] == NAMES


def test_a_refused_export_leaves_the_file_alone(server, hostile, tmp_path):
    cli, file = Cli(server.address), tmp_path / "pulls.csv"
    assert "cannot be written" in cli.error("export --pulls", hostile.name, "-o", tmp_path)
    assert "goes with --pulls" in cli.error("export --format csv", hostile.name, code=2)
    file.write_text("earlier")
    hostile.cancel()
    hostile.prune()
    assert "is pruned" in cli.error("export --pulls", hostile.name, "-o", file)
    assert file.read_text() == "earlier"


@pytest.mark.parametrize("token", ["7", f"{2**63}:pulls:0", f"0:pulls:{2**63}", "0:units:\0"])
def test_a_token_that_was_never_given_is_refused(stub, hostile, token):
    with pytest.raises(grpc.RpcError, match="page_token"):
        stub.ExportPulls(ExportPullsRequest(name=hostile.name, page_token=token), timeout=60)
