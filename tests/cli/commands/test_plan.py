import json

import pytest
from typer.testing import CliRunner

from stoprule.cli.main import app
from stoprule.cli.options.design_options import DesignFlags, numbers_by_arm, reward_of
from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Bounded, NoWorseThan, SubGaussian


def plan(flags, *more):
    return CliRunner().invoke(app, ["plan", *flags.split(), *more])


def test_it_prints_costs_in_pulls_and_days_beside_the_bound():
    flags = "--control old --baseline 0.2 --lift 2 --relative --daily-traffic 10 --runs 3 --policy auto --policy fixed"
    text, forecast = plan(flags).stdout, json.loads(plan(flags, "--json").stdout)
    assert forecast["means"] == pytest.approx({"old": 0.2, "arm 1": 0.6})
    for cost in forecast["costs"]:
        row = next(line.split() for line in text.splitlines() if line.strip().startswith(cost["policy"]))
        assert (float(row[1]), float(row[3]), row[5]) == (cost["median_pulls"], cost["median_pulls"] / 10, "100%")
    assert f"Information bound: {forecast['bound']['pulls']:.3g} pulls" in text
    assert "lower bound *" in text


def test_an_infinite_bound_is_valid_json():
    forecast = json.loads(plan("--means a=0.5,b=0.5 --json").stdout, parse_constant=pytest.fail)
    assert forecast["bound"]["pulls"] == "Infinity"


def test_names_stay_text():
    text = plan("--runs 0 --means", '[bold]x=0.5,:smile:=0.4,=1+1=0.3,"a\n\x1b[2J,b=0.2"').stdout
    assert [name for name in ("[bold]x", ":smile:", "=1+1", r"a\n\x1b[2J,b") if name not in text] == []


def test_the_flags_give_each_goal_and_reward_model():
    def goal(**flags):
        return DesignFlags(tolerance=0.1, **flags).goal()

    assert goal(relative=True, minimize=True) == BestArm(0.1, True, True)
    assert goal(threshold=0, minimize=True) == AboveThreshold(0, 0.1, True)
    assert goal(control="a", margin=0.2, relative=True) == BeatsControl("a", 0.2, 0.1, True)
    assert goal(control="a", no_worse_by=0.2, minimize=True) == NoWorseThan("a", 0.2, 0.1, False, True)
    assert (reward_of("Bounded:-1:5"), reward_of("sub-gaussian:2")) == (Bounded(-1, 5), SubGaussian(2))
    assert numbers_by_arm("--means", "new one = 1, b=2") == {"new one": 1, "b": 2}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give either --means, or --baseline and --lift"),
        ("--means a=1,b=0 --arms 3", "give either --means"),
        ("--means 0.5,0.4", "'0.5' is not ARM=NUMBER"),
        ("--means a=1,a=0", "names 'a' twice"),
        ("--means a=1,b=x", "'x' is not a number"),
        ("--means a=1,b=0 --margin 0.1", "--margin: goes with --control"),
        ("--means a=1,b=0 --threshold 0.1 --relative", "--relative: does not go with --threshold"),
        ("--means a=1,b=0 --control a --margin 0 --no-worse-by 1", "does not go with --no-worse-by"),
        ("--means a=1,b=0 --reward bounded", "bounded:LOW:HIGH"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, message):
    run = plan(flags)
    assert (run.exit_code, message in run.stderr) == (1, True)
