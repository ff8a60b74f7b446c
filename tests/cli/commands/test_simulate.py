import json
import shlex

import pytest
from typer.testing import CliRunner

from stoprule.cli.commands.simulate_command import simulate as command
from stoprule.cli.main import app
from stoprule.policies import BestArm, Binary, simulate


def run(line, **options):
    return CliRunner().invoke(app, ["simulate", *shlex.split(line)], **options)


def test_it_compares_auto_with_an_even_split_and_agrees_with_the_library():
    auto, fixed = json.loads(run("--means a=0.7,b=0.4,c=0.1 --runs 5 --seed 3 --json").stdout)["policies"]
    runs = simulate({"a": 0.7, "b": 0.4, "c": 0.1}, goal=BestArm(), reward=Binary(), runs=5, seed=3)
    assert (auto["policy"], fixed["policy"]) == ("auto", "fixed")
    assert (auto["mean_pulls"], auto["arms"], auto["wrong"]) == (runs.pulls.mean(), {"a": 5}, 0)


def test_wrong_answers_and_runs_without_one_are_counted():
    line = "--means a=0.5 --threshold 0.5 --delta 0.6 --max-pulls 200 --runs 30 --policy auto --json"
    [auto] = json.loads(run(line).stdout)["policies"]
    assert auto["wrong"] == auto["arms"]["a"] > 0
    assert auto["wrong"] + auto["none"] + auto["inconclusive"] == 30
    assert auto["inconclusive"] > 0


def test_the_progress_bar_shows_only_on_a_terminal_and_stays_out_of_the_output():
    line = "--means '[red]a=0.9,b=0.1' --runs 1"
    plain = run(line)
    on_terminal = run(f"{line} --json", env={"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"})
    assert "'[red]a' 1" in plain.stdout
    assert not plain.stderr
    assert "100%" in on_terminal.stderr
    assert json.loads(on_terminal.stdout)["runs"] == 1


def test_the_examples_in_the_help_run():
    examples = command.__doc__.replace("\\\n", "").split("stoprule simulate")[1:]
    assert [run(f"{example} --runs 1").exit_code for example in examples] == [0, 0, 0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--means a=0.5,b=0.5", "--max-pulls"),
        ("--means a=0.5,b=2", "outside the rewards' range"),
        ("--means a=0.5,b=0.4 --policy best", "'best' is not one of"),
        ("--means a=0.5,b=0.4 --runs 0", "runs"),
    ],
)
def test_bad_input_names_its_cause(line, cause):
    refused = run(line)
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert cause in refused.stderr
