"""One log, in every format and library."""

import gzip
import json
import re
import subprocess
import sys
import tomllib

import duckdb
import ibis
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from stoprule.analysis import analyze, analyze_each
from stoprule.cli.main import app
from stoprule.policies import BeatsControl, Binary, Bounded, InvalidArgumentError, NoWorseThan, Ratio
from stoprule.policies.design.metrics import Metric
from tests.support.docs import ROOT

ODD = 'spend "a.b"; --'
OPTIONS = {
    "weights": "even",
    "goal": BeatsControl("old"),
    "reward": Bounded(0, 20, clip=True),
    "missing": 0,
    "columns": {"reward": ODD},
    "metrics": {"refund": Metric(Binary(), NoWorseThan("old", 0.2, minimize=True))},
}


@pytest.fixture(scope="module")
def log():
    """Eight days of users. A third of them come back, and their ids would merge as floats."""
    rng, users = np.random.default_rng(0), 1_500
    user = np.concatenate([np.arange(users), np.arange(0, users, 3)])
    new, later = rng.integers(2, size=users)[user], np.arange(len(user)) >= users
    spend = (rng.random(len(user)) < 0.3 + 0.25 * new) * rng.integers(100, 999, len(user)) / 100
    return pd.DataFrame(
        {
            "user_id": [str(10**19 + each) for each in user.tolist()],
            "Date and time": pd.Timestamp("2026-03-02") + pd.to_timedelta(user * 460.5 + later * 90, unit="s"),
            "variant": np.array(["old", "new"])[new],
            ODD: np.where(spend > 0, spend, np.nan),
            "refund": rng.random(len(user)) < 0.05,
        }
    )


@pytest.fixture(scope="module")
def clean(log):
    return analyze(log, **OPTIONS)


def same(found, expected):
    assert (found.certificate.claim, found.stop, found.warnings) == (
        expected.certificate.claim,
        expected.stop,
        expected.warnings,
    )
    statistics = [[test.statistic for test in own.certificate.evidence] for own in (found, expected)]
    assert statistics[0] == pytest.approx(statistics[1], rel=1e-9)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), rtol=1e-9)


def test_it_has_all_that_a_status_shows(log, clean):
    assert clean.certificate.claim.startswith(
        "The mean of 'new' is above that of 'old', on average over the whole week from 2026-03-02 00:00 to 2026-03-09"
    )
    users = log.groupby("user_id").agg(arm=("variant", "first"), time=("Date and time", "min"), spend=(ODD, "sum"))
    week = users[users.time < "2026-03-09"].groupby("arm").spend.agg(["mean", "count"])
    assert [(arm.arm, arm.count) for arm in clean.arms] == [(arm, week["count"][arm]) for arm in ("old", "new")]
    assert [arm.raw_mean for arm in clean.arms] == pytest.approx([week["mean"].old, week["mean"].new])
    lift = clean.arms[1].lift
    assert 0 < lift.low < week["mean"].new - week["mean"].old < lift.high
    assert clean.metrics["refund"].arms[1].standing == "passed"


def written(name, write):
    def save(log, folder):
        write(log, folder / name)
        return folder / name

    return save


def one_file_for_each_arm(log, folder):
    for arm, rows in log.groupby("variant"):
        rows.drop(columns="variant").iloc[:, :: 1 if arm == "old" else -1].to_csv(folder / f"{arm}.csv", index=False)
    return [folder / "old.csv", folder / "new.csv"]


def two_formats(log, folder):
    log[:900].to_csv(folder / "a.csv", index=False)
    log[900:].to_parquet(folder / "b.parquet")
    return [folder / "a.csv", folder / "b.parquet"]


def a_name_like_a_pattern(log, folder):
    log[:50].to_csv(folder / "it's1.csv", index=False)
    return written("it's[1].csv", lambda log, path: log.to_csv(path, index=False))(log, folder)


FORMS = {
    "csv": written("log.csv", lambda log, path: log.to_csv(path, index=False)),
    "gzip": written("log.csv.gz", lambda log, path: log.to_csv(path, index=False)),
    "semicolons": written("log.csv", lambda log, path: log.to_csv(path, index=False, sep=";", decimal=",")),
    "spaces": written("log.txt", lambda log, path: log.to_csv(path, index=False, sep=" ", na_rep="NA")),
    "parquet": written("log.parquet", lambda log, path: log.to_parquet(path)),
    "json lines": written("log", lambda log, path: log.to_json(path, orient="records", lines=True, date_format="iso")),
    "xlsx": written("log.xlsx", lambda log, path: log.to_excel(path, index=False, startrow=2)),
    "one file for each arm": one_file_for_each_arm,
    "two formats": two_formats,
    "a name like a pattern": a_name_like_a_pattern,
    "pandas with an index": lambda log, _: log.astype({"variant": "category"}).set_index("user_id"),
    "polars": lambda log, _: pl.from_pandas(log),
    "lazy polars": lambda log, _: pl.from_pandas(log).lazy(),
    "pyarrow": lambda log, _: pa.Table.from_pandas(log),
    "duckdb": lambda log, _: duckdb.from_df(log),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_analysis(log, clean, form, tmp_path):
    same(analyze(FORMS[form](log, tmp_path), **OPTIONS), clean)


def test_the_command_reads_standard_input():
    content = gzip.compress(b"user_id,variation_id,converted\n1,0,0\n2,1,1\n")
    run = CliRunner().invoke(app, ["analyze", "-", "--weights", "even", "--json"], input=content)
    assert [total["mean"] for total in json.loads(run.stdout)["analyses"][0]["totals"]] == [0, 1]


def test_the_command_names_the_reward():
    line, content = (
        "analyze - --weights even --threshold 0.5 --reward-name purchase",
        "arm,reward\n" + "a,1\nb,0\n" * 50,
    )
    assert "On 'purchase', the mean of 'a'" in CliRunner().invoke(app, line, input=content).stdout


def test_a_failed_formula_is_not_an_empty_cell(tmp_path):
    pd.DataFrame({"arm": [*"aba"], "reward": [1, "#DIV/0!", 0], "x": 1}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(InvalidArgumentError, match="row 3: 'reward' is '#ERROR': that is not a number"):
        analyze(tmp_path / "a.xlsx", weights="even", missing=0)


def test_a_fault_in_one_of_several_files_names_that_file(tmp_path):
    (tmp_path / "a.csv").write_text("arm,reward\na,1\n")
    (tmp_path / "b.csv").write_text("arm,reward\n\nb,0\nb,x\n")
    with pytest.raises(InvalidArgumentError, match=r"b\.csv, line 4: 'reward' is 'x'"):
        analyze([tmp_path / "a.csv", tmp_path / "b.csv"], weights="even")
    with pytest.raises(InvalidArgumentError, match="given twice"):
        analyze([tmp_path / "a.csv"] * 2, weights="even")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (7, {}, "data: must be a path"),
        ("absent.csv", {}, "absent.csv: cannot be read"),
        (pa.table({"arm": [*"ab"], "reward": [0, 1]}), {"combine": "mean"}, "combine: must be first or sum or max"),
        (pa.table({"arm": ["a", None], "reward": [0, 1]}), {}, "row 2: 'arm' is empty"),
        (pa.table({"arm": [*"ab"], "reward": [0, 1], "experiment": [1, 2]}), {}, "call analyze_each"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        analyze(data, weights="even", **options)


def test_each_experiment_of_a_log_of_users_is_judged_on_its_own():
    rows = pa.table({"user": [1, 2, 1, 2], "arm": [*"abba"], "reward": [0, 1, 0, 1], "experiment": [*"xXyy"]})
    found = analyze_each(rows, weights="even")
    assert [(own.group, own.totals[0].mean) for own in found] == [({"experiment": "x"}, 0), ({"experiment": "y"}, 1)]


def test_it_prints_briefly_and_keeps_names_as_text(log, clean):
    assert len(repr(clean)) < 700
    assert "Lift of 'new': +" in repr(clean)
    assert clean.to_frame("polars")["lift"].to_list()[:2] == [None, clean.arms[1].lift.value]
    page = analyze(log.replace("new", "<script>"), **OPTIONS)._repr_html_()
    assert ("<script>" not in page, "&lt;script&gt;" in page, page.count("<svg")) == (True, True, 4)


@pytest.mark.parametrize("module", ["stoprule.client", "stoprule.cli.commands.serve_command, stoprule.server.app"])
def test_neither_the_sdk_nor_the_server_imports_it(module):
    code = f"import sys, {module}; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "stoprule.policies" in imported
    assert {"stoprule.analysis", "stoprule.embedded", "duckdb", "narwhals", "pandas", "python_calamine"}.isdisjoint(
        imported
    )


def test_the_light_sdk_requires_none_of_its_libraries():
    required = tomllib.loads((ROOT / "client" / "pyproject.toml").read_text())["project"]["dependencies"]
    assert required
    assert [each for each in required if re.match("duckdb|narwhals|python.calamine|pandas|pyarrow", each)] == []


def test_a_terminal_is_shown_the_progress(tmp_path):
    (tmp_path / "log.csv").write_text("arm,reward\na,1\nb,0\n")
    command = ["analyze", str(tmp_path / "log.csv"), "--weights", "even"]
    shown, piped = (CliRunner().invoke(app, command, env={"TTY_COMPATIBLE": tty, "TERM": "xterm"}) for tty in "10")
    assert ("Shuffling the units" in shown.stderr, piped.stderr) == (True, "")


class TestPostgreSQL:
    @pytest.fixture(scope="class")
    @classmethod
    def table(cls, postgres, log):
        db = ibis.connect(postgres.new_database())
        ids = log.user_id.str[-4:].astype(int)
        yield db.create_table("log", log.assign(before=log[ODD].fillna(0).groupby(ids).transform("first") + ids % 2))
        db.disconnect()

    @pytest.fixture
    def fetched(self, monkeypatch):
        """The rows that each query brings back."""
        sizes, to_pyarrow = [], ibis.Table.to_pyarrow
        monkeypatch.setattr(ibis.Table, "to_pyarrow", lambda self: sizes.append(len(rows := to_pyarrow(self))) or rows)
        return sizes

    def test_with_times_only_sums_come_back(self, table, clean, fetched):
        found = analyze(table, **OPTIONS)
        same(found, clean)
        assert found.fetched is None
        assert sum(fetched) < 700

    @pytest.mark.parametrize(
        ("options", "why"),
        [
            ({"columns": {"reward": ODD, "time": ""}}, "The shuffle needs a row for each unit, so 1,500"),
            ({"columns": {"reward": ODD, "covariate": "before"}}, "The covariate needs a row for each unit"),
            ({"combine": "first", "conflicts": "first"}, ""),
            ({"reward": Ratio("refund", "before"), "columns": {}, "metrics": {}}, ""),
        ],
    )
    def test_it_agrees_with_a_data_frame_and_says_what_it_fetched(self, table, options, why):
        found = analyze(table, **OPTIONS | options)
        same(found, analyze(table.to_pyarrow(), **OPTIONS | options))
        assert (bool(found.fetched), (found.fetched or "").startswith(why)) == (bool(why), True)

    def test_dates_and_sums_are_read(self, table):
        days = table.group_by("variant", date=table["Date and time"].date()).agg(
            users=table.count(), sum=table.refund.sum()
        )
        same(*(analyze(own, weights="even", cumulative=False) for own in (days, days.to_pyarrow())))

    def test_a_fault_is_named_by_its_value(self, table):
        with pytest.raises(InvalidArgumentError, match=r"'user_id' is '1\d+': that unit is also in another row"):
            analyze(table, weights="even", columns={"reward": "refund"})
