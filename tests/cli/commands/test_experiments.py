"""Traffic, steering and watching, through the command line."""

import json
import subprocess
import sys

import pytest
from google.protobuf.json_format import ParseDict

from stoprule.client import BeatsControl, Binary
from stoprule.v1.experiment_pb2 import Experiment
from stoprule.wire.codecs.status_codec import status_from_proto
from tests.cli.running import Cli
from tests.support.embedded import serving_in_a_thread

COHORT = "--weights a=1,b=1 --count a=500,b=500"


def rows(run):
    return [line.split("\t") for line in run.stdout.splitlines()]


def test_pulls_are_reported_released_and_expired(cli, client, name):
    cli(f"create {name} --arms a,b --reward bounded:-10:10")
    [(first, arm)] = rows(cli(f"next {name}"))
    second, third, fourth, fifth = cli.json(f"next {name} --count 4")["pull_ids"]
    assert arm in "ab"
    assert rows(cli(f"report {name} {first} -2.5")) == [[first, "accepted"]]
    assert cli.json(f"report {name} {first} -25e-1 {second} -1") == {"fates": ["FATE_DUPLICATE", "FATE_ACCEPTED"]}
    mixed = cli(f"report {name} {third} 1 {first} 2.5 {fourth} nan", code=1)
    assert [fate for _, fate in rows(mixed)] == ["accepted", "conflict", "invalid"]
    assert "2 of 3 were refused" in mixed.stderr
    assert "between -10 and 10" in cli.error(f"report {name} {fourth} -11")
    assert "no such option: --jsno" in cli.error(f"report {name} {fourth} 1 --jsno", code=2)
    assert "needs one reward" in cli.error(f"report {name} {fourth}", code=2)
    cli(f"release {name} {fourth}")
    cli(f"expire {name} {fifth}")
    status = client.experiment(name).status()
    assert (status.pulls, status.observations, status.released, status.expired) == (5, 3, 1, 1)
    assert status_from_proto(ParseDict(cli.json(f"show {name}"), Experiment())) == status


def test_units_keep_their_pulls_and_report_by_name(cli, name):
    cli(f"create {name} --arms a,b --window 1h --missing 0")
    [ann] = rows(cli(f"next {name} --unit ann"))
    assert rows(cli(f"next {name} --unit bob --unit ann --unit cy"))[1] == ann
    assert rows(cli(f"report {name} --unit ann 1 --unit bob 0")) == [["ann", "accepted"], ["bob", "accepted"]]
    assert "its zone" in cli.error(f"report {name} --unit cy 1 --event-time 2030-01-01")
    assert rows(cli(f"report {name} --unit cy 1 --event-time 2199-01-01T00:00Z")) == [["cy", "late"]]


def test_steering_changes_the_experiment(cli, client, name):
    cli(f"create {name} --arms a,b,c --policy fixed --window 1h --missing 0 --floors a=0.1 --label id={name}")
    assert "is paused" in cli(f"pause {name}").stdout
    waiting = cli(f"next {name}")
    assert (waiting.stdout, "paused" in waiting.stderr) == ("", True)
    assert name in cli(f"list --state paused --label id={name}").stdout
    assert cli.json(f"list --state running --label id={name}")["experiments"] == []
    assert cli.json(f"resume {name}")["state"] == "STATE_RUNNING"
    cli(f"update {name} --weights a=0,b=1,c=1 --floors none --caps a=0.5 --hold-expiry")
    cli(f"retire {name} c")
    status = client.experiment(name).status()
    assert (status.floors, status.caps, status.hold_expiry) == ({}, {"a": 0.5}, True)
    assert not cli.json(f"update {name} --no-hold-expiry")["hold_expiry"]
    assert {arm for _, arm in rows(cli(f"next {name} --count 30"))} == {"b"}
    cli(f"delete {name}")
    assert name in cli.error(f"watch {name}")


@pytest.mark.parametrize(
    ("settings", "then", "code", "outcome"),
    [
        ("", f"aggregate NAME day {COHORT} --sum a=100,b=400", 0, "OUTCOME_ARM"),
        ("", f"aggregate NAME day {COHORT} --sum a=400,b=100", 3, "OUTCOME_NONE"),
        ("--max-pulls 1000", f"aggregate NAME day {COHORT} --sum a=250,b=250", 4, "OUTCOME_INCONCLUSIVE"),
        ("", "cancel NAME", 5, "OUTCOME_CANCELLED"),
    ],
)
def test_the_exit_code_of_watch_tells_the_outcome(cli, name, settings, then, code, outcome):
    cli(f"create {name} --arms a,b --control a {settings}")
    assert "No result within" in cli(f"watch {name} --timeout 10ms", code=6).stderr
    for day in range(3):
        cli(then.replace("NAME day", f"NAME {day}").replace("NAME", name))
    assert cli.json(f"watch {name} --timeout 0", code=code)["outcome"] == outcome
    assert ("Wrong with probability" in cli(f"watch {name}", code=code).stdout) == (code < 4)


def test_watch_does_not_pass_an_incomplete_answer_for_a_whole_one(cli, client, name):
    sums = {"a": (5_000, 500), "b": (5_000, 900), "c": (5_000, 505)}
    experiment = client.create(name, list(sums), BeatsControl("a", count="all"), Binary(), max_pulls=15_000)
    experiment.report_aggregate("all", weights=dict.fromkeys(sums, 1), sums=sums)
    assert "arm 'b' (incomplete)" in cli(f"watch {name}", code=7).stdout


@pytest.mark.parametrize("units", ["--unit ann", "--unit ann --unit bob"])
def test_a_visitors_token_can_ask_and_report_by_unit_before_and_after_the_result(tmp_path, tokens, units):
    with serving_in_a_thread(tmp_path / "store.db", tokens=tokens) as server:
        admin, visitor = (Cli(server.address, STOPRULE_TOKEN=f"token-for-tests-{who}") for who in ("admin", "visit"))
        admin("create x --arms a,b --control a --window 1h --missing 0")
        pulls = rows(visitor(f"next x {units}"))
        assert pulls == rows(admin(f"next x {units}")) != []
        assert rows(visitor(f"report x {units}", *[1] * len(pulls))) == [[unit, "accepted"] for *_, unit in pulls]
        assert "must name a unit" in visitor.error("next x")
        admin("cancel x")
        assert visitor(f"next x {units}").output == "The experiment has its result. Serve 'a'.\n"
        assert visitor.json(f"next x {units}")["result"]["outcome"] == "OUTCOME_CANCELLED"


def test_watch_needs_a_name_so_that_an_empty_variable_cannot_hang_a_gate(cli):
    assert "give either a name" in cli.error("watch", code=2)
    assert "give either a name" in cli.error("watch --all --timeout 1s", code=2)


def test_aggregates_must_name_the_same_arms(cli, name):
    assert "only one names 'b'" in cli.error(f"aggregate {name} day {COHORT} --sum a=1")


def test_watching_everything_streams_results_and_loads_no_server_code(cli, server, name):
    cli(f"create {name} --arms a,b")
    command = [sys.executable, "-c", WATCHER, "watch", "--all", "--json", "--address", server.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            cli(f"cancel {name}")
            heard = next(item for item in map(json.loads, watcher.stdout) if item["name"] == name)
        finally:
            watcher.terminate()
        modules = watcher.stderr.read().split()
    assert heard["result"]["outcome"] == "OUTCOME_CANCELLED"
    assert "stoprule.client" in modules
    assert not {"stoprule.server", "aiohttp", "scipy"} & set(modules)


WATCHER = """
import os, signal, sys
import typer
from stoprule.cli.main import app

for name in ("create", "show", "next", "aggregate", "pause", "verify"):
    typer.main.get_command(app).commands[name]
signal.signal(signal.SIGTERM, lambda *_: (print(*sys.modules, file=sys.stderr, flush=True), os._exit(0)))
app()
"""
