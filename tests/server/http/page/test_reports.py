"""The page as one file."""

import os

import numpy as np
import pytest

from stoprule.client import BeatsControl, BestArm, Binary
from tests.cli.running import Cli
from tests.server.driving import coins, create

ODD = "</style><script>go()</script>é"
REACHES_OUT = "script, link, img, iframe, form, a, [href], [src]"


@pytest.fixture
def report(page, tmp_path):
    """Runs a command with --html, and opens what it wrote."""

    def write(line, *more):
        printed = Cli(page.server.address)(line, *more, "--html", tmp_path / "report.html").stdout
        page.browser.get((tmp_path / "report.html").as_uri())
        assert page.each(REACHES_OUT) == []
        assert page.run("return performance.getEntriesByType('resource').length") == 0
        assert page.each(".card", "getComputedStyle(node).borderRadius")[0] == "12px"
        return printed

    return write


def test_an_experiment_s_file_says_and_draws_what_its_page_does(page, report, server, name):
    goal = BeatsControl("a", tolerance=0.01)
    create(server, name, arms=["a", ODD], goal=goal, labels={"team": ODD}).finish(coins({"a": 0.3, ODD: 0.4}))
    page.open(f"/experiment?name={name}")
    served = page.text("main"), page.each("polyline, polygon", "node.getAttribute('points')")
    assert "Result: arm" in report("show", name)
    assert (page.text("main"), page.each("polyline, polygon", "node.getAttribute('points')")) == served
    assert served[1]
    assert page.text(".answer") == f"Yes: {ODD}"


def test_a_wide_experiment_with_no_traffic_says_how_many_arms_are_left_out(page, report, client, name):
    client.create(name, [f"arm{number}" for number in range(30)], BestArm(0.1), Binary())
    report("show", name)
    assert page.text(".pager").endswith("20 of 30")


@pytest.fixture
def log(tmp_path):
    """Two experiments. The control is not the first arm in the file."""
    chance, rates = np.random.default_rng(1), {"wins": (0.3, 0.1), "ties": (0.2, 0.2)}
    rows = [
        f"{experiment},{arm},{int(chance.random() < rate)}\n"
        for experiment, own in rates.items()
        for _ in range(1_000)
        for arm, rate in zip((ODD, "old"), own, strict=True)
    ]
    (path := tmp_path / "<log>.csv").write_text("".join(["experiment,arm,reward\n", *rows]), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("goal", "answer"), [("--control old", f"Yes: {ODD}"), ("--threshold 0.23", f"Yes: {ODD}"), ("", ODD)]
)
def test_an_analysis_s_file_has_each_answer_with_its_chart_and_certificate(page, report, log, goal, answer):
    assert "2 analyses" in report(f"analyze --weights even {goal}", log)
    assert page.each("h1")[0] == "<log>.csv"
    answers = dict(zip(page.each(".group"), map(str.strip, page.each(".answer")), strict=True))
    assert answers == {"wins": answer, "ties": "No answer"}
    assert len(page.each(".plot circle")) == 4
    assert page.text("main").count("Assumed") == 2


def test_a_file_that_cannot_be_written_or_is_the_log_is_refused(log, tmp_path):
    cli, before = Cli(None), log.read_bytes()
    assert "cannot be written: No such file" in cli.error("analyze --weights even --html", tmp_path / "no/x.html", log)
    os.link(log, tmp_path / "other.csv")
    assert "is the log" in cli.error("analyze --weights even --html", tmp_path / "other.csv", log)
    assert log.read_bytes() == before
