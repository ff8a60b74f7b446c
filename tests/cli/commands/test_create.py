import inspect
from dataclasses import fields
from datetime import UTC, datetime, timedelta

import pytest

from stoprule.cli.commands.create_command import create
from stoprule.cli.options.experiment_options import ExperimentFlags, read_experiment
from stoprule.client import AboveThreshold, Binary, Bounded, Metric, NoWorseThan, Settings

FLAGS = """--arms 'old, new,"a,b"' --control old --no-worse-by 0.1 --tolerance 0.05 --relative --minimize
    --reward bounded:0:5 --delta 0.01 --policy fixed --weights 'old=2,new=1,"a,b=1"' --floors old=0.2 --caps new=0.5
    --on-mismatch warn --after-result keep --max-arms 5 --guardrail threshold=4,minimize
    --metric refund=binary,no-worse-by=0.01,minimize,missing=0 --metric spend=bounded:0:50:clip,combine=sum,missing=0
    --period 7d --lease 1m --seed 7 --max-pulls 9000 --min-duration 1h30m --deadline 2099-01-31T10:00+01:00 --window 24h
    --missing 0.5 --grace 1.5s --combine sum --label team=a=b --label empty="""
FILE = """
arms = ["old", "new", "a,b"]
control = "old"
no_worse_by = 0.1
tolerance = 0.05
relative = true
minimize = true
reward = "bounded:0:5"
delta = 0.01
policy = "fixed"
weights = { old = 2, new = 1, "a,b" = 1 }
floors = { old = 0.2 }
caps = { new = 0.5 }
lease = "1m"
period = "7d"
seed = 7
max_pulls = 9_000
min_duration = "1h30m"
on_mismatch = "warn"
deadline = 2099-01-31T10:00:00+01:00
window = "24h"
missing = 0.5
grace = "1500ms"
combine = "sum"
labels = { team = "a=b", empty = "" }
after_result = "keep"
max_arms = 5
guardrail = { threshold = 4, minimize = true }

[metrics]
refund = { no_worse_by = 0.01, minimize = true, missing = 0 }
spend = { reward = "bounded:0:50:clip", combine = "sum", missing = 0 }
"""
SETTINGS = Settings(
    arms=("old", "new", "a,b"),
    goal=NoWorseThan("old", 0.1, 0.05, relative=True, minimize=True),
    reward=Bounded(0, 5),
    delta=0.01,
    policy="fixed",
    weights={"old": 2, "new": 1, "a,b": 1},
    floors={"old": 0.2},
    caps={"new": 0.5},
    lease=timedelta(minutes=1),
    period=timedelta(days=7),
    seed=7,
    max_pulls=9000,
    min_duration=timedelta(minutes=90),
    on_mismatch="warn",
    deadline=datetime(2099, 1, 31, 9, tzinfo=UTC),
    window=timedelta(days=1),
    missing=0.5,
    grace=timedelta(seconds=1.5),
    combine="sum",
    labels={"team": "a=b", "empty": ""},
    after_result="keep",
    max_arms=5,
    guardrail=AboveThreshold(4, minimize=True),
    metrics={
        "refund": Metric(Binary(), NoWorseThan("old", 0.01, minimize=True), missing=0),
        "spend": Metric(Bounded(0, 50, clip=True), combine="sum", missing=0),
    },
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "experiment.toml"


def test_flags_and_a_file_give_the_same_settings(cli, client, name, file):
    cli(f"create {name} {FLAGS}")
    assert client.experiment(name).status().settings == SETTINGS
    file.write_text(f'name = "{name}"{FILE}', encoding="utf-8-sig", newline="\r\n")
    assert cli.json("create --file", file)["uid"] == client.experiment(name).uid


def test_every_setting_is_a_key_and_a_flag(file):
    rest = ['name = "x"', "traffic = 1", "max_backlog = 5", "options = { h = 1 }", 'reward_name = "spend"']
    file.write_text("\n".join([*rest, 'layer = { name = "page", low = 0, high = 1 }', FILE]))
    assert read_experiment(file).arguments().keys() == {"name", "exist_ok", *(field.name for field in fields(Settings))}
    assert set(ExperimentFlags.__struct_fields__) <= inspect.signature(create).parameters.keys()


def test_only_flags_that_are_typed_override_the_file(cli, client, name, file):
    file.write_text('name = "other"\narms = ["a", "b"]\ndelta = 0.2\nreward = "bounded:0:1"\nmax_backlog = 5')
    cli(f"create {name} --delta 0.05 --deadline 2w --policy known-complexity --options h=9 -f", file)
    settings = client.experiment(name).status().settings
    assert (settings.delta, settings.reward, settings.max_backlog) == (0.05, Bounded(0, 1), 5)
    assert (settings.deadline, settings.options) == (timedelta(days=14), {"h": 9})


def test_the_kind_of_answer_has_a_line_of_its_own(cli, name):
    assert cli(f"create {name} --arms a,b --steady").stdout.splitlines()[1].startswith("The answer may come")


def test_the_servers_warnings_are_printed_once(cli, name, recwarn):
    assert cli(f"create {name} --arms a,b").output.count("may never end") == 1
    assert not recwarn.list


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"tolerence = 0.1", "unknown key 'tolerence'; did you mean 'tolerance'?"),
        (b"[goal]\ncontrol = 'a'", "unknown key 'goal'; the keys are name, arms"),
        (b"delta = '0.05'", "got `str` - at `delta`"),
        (b"delta = 0,05", "line 2"),
        (b"window = 24", "window: must be a duration such as"),
        (b"window = '1M'", "window: must be a duration such as"),
        (b"window = '99999999999999d'", "window: must be at most 10 years"),
        (b"deadline = 2099-01-31", "deadline: must be a time with its zone"),
        (b"window = '1h'\nmissing = 'zero'", 'missing: must be a number, "worst" or "discard"'),
        (b"seed = 99999999999999999999", "seed: must be a whole number"),
        ("control = 'é'".encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(cli, name, file, content, message):
    file.write_bytes(b"arms = ['a', 'b']\n" + content)
    assert message in cli.error(f"create {name} --file", file)


def test_bad_flags_create_nothing(cli, name, file):
    assert "arms: is required" in cli.error(f"create {name}")
    assert "cannot be read" in cli.error(f"create {name} --file", file)
    assert "--label: must be KEY=VALUE" in cli.error(f"create {name} --arms a,b --label team")
    assert "--margin: goes with --control" in cli.error(f"create {name} --arms a,b --margin 1")
    assert name in cli.error(f"show {name}")
