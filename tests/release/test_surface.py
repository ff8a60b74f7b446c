"""The release's names, arguments, commands, flags, routes and metrics all remain. More may join them."""

import re
from datetime import timedelta

from stoprule.client import BestArm, Binary
from tests.release import pins, surface
from tests.release.checks import thaw
from tests.release.scenarios import START
from tests.support.release import ROOT


def test_exported_names_and_their_arguments_remain():
    assert surface.breaks(pins.facts("python"), set(surface.python_facts())) == []


def test_commands_and_flags_remain():
    assert surface.breaks(pins.facts("commands"), set(surface.command_facts(ROOT))) == []


async def test_routes_and_metrics_remain(tmp_path):
    thaw(pins.HALF_RUN, db := str(tmp_path / "stoprule.db"), tmp_path)
    assert surface.breaks(pins.facts("http"), set(await surface.http_facts(db, START))) == []


def test_create_really_takes_each_of_its_keywords(client, name):
    """A signature can promise more than the function behind it takes."""
    day = timedelta(days=1)
    given = {"arms": ("a", "b"), "goal": BestArm(), "reward": Binary(), "delta": 0.1, "policy": "fixed", "seed": 1}
    given |= {"max_pulls": 10**6, "weights": {"a": 1, "b": 2}, "labels": {"team": "shop"}, "max_backlog": 10_000}
    given |= {"window": day, "missing": 0, "grace": day, "combine": "max", "floors": {"a": 0.1}, "caps": {"b": 0.9}}
    given |= {"min_duration": day, "deadline": 9 * day, "lease": day, "options": {}}
    listed = re.findall(r"^Client\.create\(\) takes (\w+) by name", "\n".join(pins.facts("python")), re.MULTILINE)
    assert {"name", *given} == set(listed)
    settings = client.create(name=name, **given).status().settings
    assert {key: getattr(settings, key) for key in given} == given


def test_only_a_loss_or_a_new_demand_is_a_break():
    then = {"f() is called", "f() takes x by name", "f() requires x"}
    assert surface.breaks(then, then - {"f() requires x"} | {"f() takes y by name", "g() requires y"}) == []
    assert surface.breaks(then, {"f() is called", "f() requires y"}) == [
        "gone: f() takes x by name",
        "new: f() requires y",
    ]
