"""While the data may have biased the tests, nothing shows one as passed, promises a lift or bounds the risk."""

import pytest

from stoprule.analysis import analyze
from stoprule.client import BeatsControl, Binary, Metric, NoWorseThan
from tests.cli.running import Cli
from tests.support.embedded import serving
from tests.support.scraping import scrape
from tests.views import shop

ASKED = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.01), "reward": Binary(), "steady": True}
GUARDED = ASKED | {"metrics": {"refund": Metric(Binary(), NoWorseThan("old", 0.05, 0.01, minimize=True))}}


def cohort(size):
    refunds = {"old": (5_000, 100), "new": (size, 80)}
    sums = {"old": (5_000, 500), "new": (size, 900)}
    return {"weights": {"old": 1, "new": 1}, "sums": sums, "metrics": {"refund": refunds}}


def assert_doubted(*texts):
    for text in texts:
        assert "in doubt" in text
        assert not [words for words in ("passed", "xpected lift", "ith probability at most") if words in text]


@pytest.mark.parametrize("on_mismatch", ["warn", None])
def test_a_notebook_and_the_command_line_under_a_sample_ratio_alarm(server, client, name, on_mismatch):
    experiment = client.create(name, **GUARDED, on_mismatch=on_mismatch)
    experiment.report_aggregate("all", **cohort(4_000))
    status = experiment.status()
    assert_doubted(repr(status), status._repr_html_(), Cli(server.address)("show", name).stdout)
    assert status.to_frame("pyarrow")["standing"].to_pylist() == [None, "in doubt"] * 2


def test_other_critical_faults_count_too_even_if_they_withhold_nothing():
    own = shop.withheld(on_mismatch="warn")
    with own.client:
        status = own.status()
    assert status.result.arm == "new"
    assert_doubted(repr(status))


def test_an_analysis_of_a_lopsided_log(tmp_path):
    (log := tmp_path / "log.csv").write_text("variant,visitors,conversions\nold,5000,500\nnew,4000,900\n")
    found = analyze(log, goal=ASKED["goal"], weights={"old": 1, "new": 1})
    assert_doubted(found._repr_html_(), Cli("")("analyze --control old --weights old=1,new=1", log).stdout)


async def test_a_release_gate_sees_no_guardrail_pass(tmp_path):
    async with serving(tmp_path / "store.db") as server:
        for name, size in (("even", 5_000), ("lopsided", 4_000)):
            await (await server.client.create(name, **GUARDED)).report_aggregate("all", **cohort(size))
        samples = [each for each in (await scrape(server)).samples if each.name == "stoprule_guardrail_standing"]
    assert {each.labels["experiment"]: each.value for each in samples} == {"even": 1, "lopsided": 0}
