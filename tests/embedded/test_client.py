import asyncio
import gc
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stoprule.client import (
    AboveThreshold,
    Binary,
    Client,
    InvalidArgumentError,
    StopruleError,
    UnusableClientError,
)
from stoprule.embedded import EmbeddedClient
from stoprule.policies import plan
from tests.client.driving import finish
from tests.support.embedded import serving

SETTINGS = {"arms": ["bad", "good"], "goal": AboveThreshold(0.5, tolerance=0.1), "reward": Binary(), "seed": 1}


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_it_gives_the_result_that_a_server_gives(client, name):
    with EmbeddedClient() as embedded:
        here, there = (finish(each.create(name, **SETTINGS)) for each in (embedded, client))
    assert (here.arm, here.pulls) == (there.arm, there.pulls) == ("good", here.pulls)
    assert isinstance(embedded, Client)


async def test_it_works_inside_a_running_loop_and_its_file_can_be_served_and_opened_again(tmp_path):
    with EmbeddedClient(tmp_path / "kept.db") as client:
        pull = client.create("kept", **SETTINGS).next()
    async with serving(tmp_path / "kept.db") as server:
        await (await server.client.experiment("kept")).report(pull.id, 1)
        with pytest.raises(StopruleError, match="another server is using"):
            await asyncio.to_thread(EmbeddedClient, tmp_path / "kept.db")
    with EmbeddedClient(str(tmp_path / "kept.db")) as client:
        assert client.experiment("kept").status().observations == 1


def test_a_watcher_hears_a_result_from_another_thread_and_is_ended_by_closing():
    with ThreadPoolExecutor(1) as pool, EmbeddedClient() as client:
        results = client.watch()
        heard = pool.submit(next, results)
        result = finish(client.create("watched", **SETTINGS))
        assert heard.result(30).result == result
        silent = pool.submit(next, results)
    assert isinstance(silent.exception(), UnusableClientError)


def test_it_plans_as_the_planner_does():
    asked = {"goal": SETTINGS["goal"], "reward": Binary(), "runs": 3, "policies": ["auto"]}
    with EmbeddedClient() as client:
        assert client.plan({"bad": 0.1, "good": 0.9}, **asked) == plan({"bad": 0.1, "good": 0.9}, **asked)


def test_closing_under_calls_ends_each_clearly_and_leaves_no_thread_and_no_file(temporary):
    def pull_until_refused():
        while True:
            experiment.next()
            busy.set()

    before, busy = set(threading.enumerate()), threading.Event()
    with ThreadPoolExecutor(4) as pool, EmbeddedClient() as client:
        experiment = client.create("busy", **SETTINGS)
        callers = [pool.submit(pull_until_refused) for _ in range(4)]
        assert busy.wait(30)
        assert list(temporary.iterdir())
    client.close()
    assert {type(caller.exception()) for caller in callers} == {UnusableClientError}
    assert set(threading.enumerate()) <= before
    assert not list(temporary.iterdir())


def test_one_that_is_dropped_stops_once_its_experiments_are_dropped_too(temporary):
    before = set(threading.enumerate())
    experiment = EmbeddedClient().create("dropped", **SETTINGS)
    gc.collect()
    assert experiment.next().arm
    del experiment
    gc.collect()
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
    assert not list(temporary.iterdir())


def test_the_exit_sends_the_queue_in_silence_and_a_forked_child_leaves_the_store_alone(tmp_path):
    program = """
import os, sys
from datetime import timedelta
from stoprule.client import *
from stoprule.embedded import EmbeddedClient, ManualClock

leased = {"window": timedelta(hours=1), "missing": 0, "lease": timedelta(hours=1)}
client = EmbeddedClient(sys.argv[1], ManualClock())
experiment = client.create("left", arms=["a", "b"], goal=BestArm(tolerance=0.1), reward=Binary(), **leased)
assigner = experiment.local()
assigner.assign("ann")
if not os.fork():
    try:
        experiment.status()
    except UnusableClientError as error:
        print(error)
    sys.exit()
os.wait()
assigner.assign("bob")
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, tmp_path / "left.db"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ended.stdout.startswith("an EmbeddedClient cannot cross a fork")
    assert not ended.stderr
    with EmbeddedClient(tmp_path / "left.db") as client:
        assert client.experiment("left").status().pulls == 2


@pytest.mark.parametrize("db", ["", ":memory:", "postgresql://ann:secret@db/x", 3])
def test_only_a_file_is_a_store(db):
    with pytest.raises(InvalidArgumentError, match=r"^db: must be the path of a SQLite file, or None to keep nothing$"):
        EmbeddedClient(db)


def test_a_file_of_another_kind_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "log.csv").write_text("arm,reward\n" * 100)
    with pytest.raises(StopruleError, match="cannot open"):
        EmbeddedClient(path)
    assert path.read_text() == "arm,reward\n" * 100
