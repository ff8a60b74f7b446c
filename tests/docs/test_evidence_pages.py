"""The commands behind the figures of the audit and the benchmarks, at two runs a case and on tiny data files."""

import re
import subprocess
import sys
from itertools import product

import numpy as np
import pytest

from benchmarks import audit
from tests.cli.running import Cli
from tests.support.docs import ROOT, code_blocks, command_lines

BENCHMARKS = "docs/benchmarks.md"


def parts(*pages):
    """Those that follow `--only`."""
    text = "".join((ROOT / page).read_text() for page in pages)
    return sorted({part for found in re.findall(r"--only((?: [a-z]+)+)", text) for part in found.split()})


def run(module, *arguments):
    """What it prints. Matplotlib may say on standard error that it is building its cache of fonts."""
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def rows(output):
    """The cells of all its tables, without their headings."""
    tables = re.findall(r"^\|---.*\n((?:\|.*\n)+)", output, re.MULTILINE)
    return [line[2:-2].split(" | ") for table in tables for line in table.splitlines()]


def write(path, header, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, line)) for line in lines)]))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Files of the shapes of the published ones."""
    folder, agents = tmp_path_factory.mktemp("data"), ("HDoC_Kano", "APGAI", "SEE_recycle")
    cells = product(agents, ("AllWorse", "HalfGood"), [10], [0.001], [5_000])
    write(folder / "li_cheung_2025_stopping_times.csv", "agent,instance,K,delta,mean_stop", cells)
    for name, shown in (("upworthy.csv", 1_000), ("upworthy_faulty.csv", 2_000)):
        headlines = [(test, size, size // rate) for test in "ab" for size, rate in [(shown, 3), *[(1_000, 9)] * 3]]
        write(folder / name, "test_id,impressions,clicks", headlines)
    for contest in (558, 627):
        captions = [(1, 2, 30), *[(30, 2, 1)] * 6]
        write(folder / "caption_contest" / f"{contest}.csv", "unfunny,somewhat_funny,funny", captions)
    scores = 1 * (np.arange(100)[:, None] < [10, 18, 80, 90, 100])
    write(folder / "mmlu_pro.csv", "item,a,b,c,d,e", ([item, *own] for item, own in enumerate(scores)))
    return folder


def test_the_audits_page_has_every_part():
    assert parts("docs/audit.md") == sorted(audit.PARTS)


@pytest.mark.faults
def test_the_audit_counts_the_first_and_the_last_case_of_each_part():
    names = [[row.name for row in part()] for part in audit.PARTS.values()]
    chosen = [name for own in names for name in (own[0], own[-1])]
    counted = rows(run("audit", "--scale", "0", "--case", *chosen))
    assert {(name, "2") for name in chosen} <= {(name, runs) for name, _, runs, *_ in counted}


def test_the_audit_sums_wrong_answers_and_fails_only_a_broken_promise():
    counts = {"sound": (5, 0.05), "broken": (30, 0.05), "no promise": (90, None)}
    given = [audit.Row(name, lambda _, count=count: (count, 100), delta) for name, (count, delta) in counts.items()]
    *_, total = audit.lines(None, given, failures := [])
    assert (total[1:4], failures) == (["35", "200", "17.5%"], ["broken"])


@pytest.mark.faults
@pytest.mark.parametrize("part", parts(BENCHMARKS, "docs/published-policies.md"))
def test_each_part_of_the_benchmark_prints_its_figures(part, data, tmp_path):
    pytest.importorskip("gbstats", reason="`make test-faults` installs it")
    output = run("bench", "--only", part, "--scale", "0", "--data", data, "--plots", tmp_path)
    assert rows(output)
    assert not re.search(r"Skipped|\bnan\b", output)


@pytest.mark.faults
def test_the_cost_of_large_logs_is_measured():
    assert "python -m benchmarks.tables" in "".join(code_blocks(BENCHMARKS, "bash"))
    assert [row[0] for row in rows(run("tables", "1000"))] == ["100", "1,000"]


def test_a_simulation_compares_the_policies():
    [command] = (line for line in command_lines(BENCHMARKS) if line.startswith("simulate"))
    assert "auto" in Cli(None)(command, "--runs", 3).stdout


def test_the_asos_commands_judge_each_experiment(tmp_path, monkeypatch):
    header = "experiment_id,variant_id,metric_id,time_since_start,count_c,count_t,mean_c,mean_t,variance_c,variance_t"
    lifts = {"036afc": 0.1, "058875": 0}
    snapshots = [
        (name, 1, 1, day, day * 10**6, day * 10**6, 1, 1 + lifts[name], 1, 1) for name in lifts for day in (1, 2)
    ]
    write(tmp_path / "asos.csv", header, snapshots)
    monkeypatch.chdir(tmp_path)
    reports = [Cli(None).json(line) for line in command_lines(BENCHMARKS) if line.startswith("analyze")]
    outcomes = [[analysis["outcome"] for analysis in report["analyses"]] for report in reports]
    assert outcomes == [["arm", "inconclusive"], ["arm", "none"]]
