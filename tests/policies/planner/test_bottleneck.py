import pytest

from stoprule.policies import BeatsControl, BestArm, Binary, InvalidArgumentError, Metric, NoWorseThan, plan
from tests.cli.running import Cli

METRICS = {"refund": Metric(Binary(), NoWorseThan("old", 0.1, 0.05, minimize=True)), "spend": Metric(Binary())}


def planned(new, refund, goal=None, planner=plan):
    goal, refunds = goal or BeatsControl("old", tolerance=0.01), {"refund": {"old": 0.2, "new": refund}}
    return planner({"old": 0.2, "new": new}, goal=goal, reward=Binary(), metrics=METRICS, metric_means=refunds, runs=3)


@pytest.mark.parametrize("goal", [None, BestArm(0.01)])
@pytest.mark.parametrize(("new", "refund", "slowest"), [(0.7, 0.2, "refund"), (0.3, 0.0, None)])
def test_the_plan_says_which_metric_sets_the_duration(goal, new, refund, slowest):
    assert planned(new, refund, goal).slowest_metric == slowest


def test_an_unsafe_arm_is_put_out_long_before_its_goal_is_settled():
    forecast = planned(0.205, 0.7)
    assert (forecast.slowest_metric, forecast.costs[0].median_pulls < forecast.bound.pulls) == ("refund", True)


def test_the_server_plans_the_same(client):
    assert planned(0.7, 0.2, planner=client.plan) == planned(0.7, 0.2)


def test_a_guardrail_needs_its_means():
    with pytest.raises(InvalidArgumentError, match="must give 'refund' a mean for each"):
        plan({"old": 0.2, "new": 0.3}, goal=BeatsControl("old"), reward=Binary(), metrics=METRICS)


def test_the_command_line_plans_and_simulates_with_guardrails():
    flags = "--means old=0.2,new=0.7 --control old --runs 3 --metric refund=binary,no-worse-by=0.1,minimize"
    assert "set by the metric 'refund'" in Cli(None)(f"plan {flags} --metric-means refund=old=0.2,new=0.1").stdout
    [found] = Cli(None).json(f"simulate {flags} --policy auto --metric-means refund=old=0.2,new=0.7")["policies"]
    assert (found["none"], found["wrong"]) == (3, 0)
