"""A status, a plan and a simulation as a console, a notebook and a data frame have them."""

import math
import sys
from xml.etree import ElementTree

import pytest

from stoprule.client import BeatsControl, BestArm, Binary, InvalidArgumentError, Metric, NoWorseThan
from stoprule.embedded import EmbeddedClient
from stoprule.policies import plan, simulate

ODD = '<img src=x onerror="go()">$x$\x1b[2J\n'
MEANS = {"old": 0.1, ODD: 0.3}
QUESTION = {"goal": BeatsControl("old", tolerance=0.01), "reward": Binary()}


@pytest.fixture(scope="module")
def client():
    with EmbeddedClient() as client:
        yield client


@pytest.fixture(scope="module")
def status(client):
    metrics = {ODD[:-5]: Metric(Binary(), guardrail=NoWorseThan("old", by=0.1, minimize=True))}
    experiment = client.create("<b>shop</b>", list(MEANS), **QUESTION, metrics=metrics)
    sums, same = {"old": (5_000, 500), ODD: (5_000, 900)}, dict.fromkeys(MEANS, (5_000, 50))
    experiment.report_aggregate("all", weights=dict.fromkeys(MEANS, 1), sums=sums, metrics=dict.fromkeys(metrics, same))
    return experiment.status()


@pytest.fixture(scope="module")
def forecast():
    return plan(MEANS, **QUESTION, runs=5, policies=["auto", "fixed"])


@pytest.fixture(scope="module")
def simulation():
    return simulate(MEANS, **QUESTION, runs=30, seed=1)


@pytest.fixture(params=["status", "forecast", "simulation"])
def shown(request):
    return request.getfixturevalue(request.param)


def test_it_prints_briefly_and_no_name_steers_a_terminal(shown):
    lines = repr(shown).splitlines()
    assert 3 <= len(lines) <= 12
    assert len(repr(shown)) < 1_200
    assert all(line.isprintable() for line in lines)


def test_a_notebook_gets_a_table_and_a_chart_in_which_names_are_text(shown):
    page = ElementTree.fromstring(shown._repr_html_().replace("<br>", "<br/>"))
    tags = {node.tag for node in page.iter()}
    assert {"table", "svg", "circle"} <= tags
    assert not {"img", "b"} & tags
    assert '<img src=x onerror="go()">$x$' in "".join(page.itertext())
    assert all(text.count("$") < 2 for text in page.itertext())


def test_every_library_gets_the_same_frame(shown):
    rows = shown.to_frame("pyarrow").to_pylist()
    assert shown.to_frame("polars").to_dicts() == rows
    frame = shown.to_frame()
    assert frame.astype(object).where(frame.notna(), None).to_dict("records") == rows


def test_the_frames_hold_the_figures(status, forecast, simulation):
    frame = status.to_frame("pyarrow").to_pydict()
    assert (frame["metric"], frame["arm"]) == ([None, None, ODD[:-5], ODD[:-5]], 2 * list(MEANS))
    assert frame["mean"] == pytest.approx([0.1, 0.18, 0.01, 0.01])
    assert (frame["lift_low"][:2], frame["standing"][:2]) == ([None, status.arms[1].lift.low], [None, "passed"])
    assert forecast.to_frame("pyarrow").to_pylist() == [vars(cost) for cost in forecast.costs]
    whole = {"certified": 1, "complete": True}
    runs = [{"pulls": each.pulls, "outcome": each.outcome, "arm": each.arm} | whole for each in simulation.answers]
    assert simulation.to_frame("pyarrow").to_pylist() == runs


def test_a_status_gives_its_claim_with_the_risk_and_its_lift(status):
    assert f"{status.result.certificate.claim}\nWrong with probability at most 0.05 (exact)." in repr(status)
    assert "+8.0 (+" in repr(status)


def test_of_many_arms_the_control_leads_and_a_listed_status_has_no_table(client):
    arms = [f"arm{number}" for number in range(1_000)]
    status = client.create("wide", arms, BeatsControl("arm900", tolerance=0.1), Binary()).status()
    assert len(repr(status)) < 1_200
    assert status._repr_html_().count("<svg") == 20
    assert repr(status).index("arm900") < repr(status).index("arm0")
    assert "1,000 rows" in repr(status)
    assert len(status.to_frame()) == 1_000
    listed = next(each for each in client.list() if each.name == "wide")
    assert ("<table" in listed._repr_html_(), len(listed.to_frame())) == (False, 0)


def test_a_plan_that_never_ends_says_so():
    forecast = plan({"a": 0.5, "b": 0.5}, goal=BestArm(), reward=Binary(), max_pulls=200, runs=3, seed=1)
    assert math.isinf(forecast.to_frame()["median_pulls"][0])
    assert all("no answer" in text and "nan" not in text for text in (repr(forecast), forecast._repr_html_()))


def test_a_library_that_is_unknown_or_missing_is_named(simulation, monkeypatch):
    with pytest.raises(InvalidArgumentError, match="library: must be 'pandas', 'polars' or 'pyarrow', not 'os'"):
        simulation.to_frame("os")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="Install pandas"):
        simulation.to_frame()
