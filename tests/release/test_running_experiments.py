"""An experiment that a release began reads as it did, and ends as it would have under that release."""

import json
import re

import pytest
from google.protobuf.json_format import MessageToDict

from tests.release.checks import thaw, verified
from tests.release.pins import FIRST, PINS
from tests.release.running import Run
from tests.release.scenarios import receipts

SLOW = pytest.mark.faults
FORECAST = ("forecast", "pulls_left", "pulls_left_low", "pulls_left_high", "wait")
"""No answer rests on these parts of a status, and they may change."""
WITHHELD = {
    "first": {"faded": "evidence that has faded", "faded-best": "evidence that has faded", "mismatch": "sample-ratio"},
    "upgraded": {"mismatch": "sample-ratio"},
    "troubles": {"misreported": "could reverse it: rewards that were refused"},
}
"""The experiments that their release answered beside a fault that could reverse the answer, and words that say so."""


def differences(now, then, path):
    """Where `now` lacks or contradicts what `then` holds, beyond rounding. It may hold more."""
    if isinstance(now, dict) and isinstance(then, dict):
        return [found for key in then for found in differences(now.get(key), then[key], f"{path}.{key}")]
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [found for at, item in enumerate(then) for found in differences(now[at], item, f"{path}[{at}]")]
    if isinstance(then, str) and then.endswith("_UNSPECIFIED"):
        return []
    expected = pytest.approx(then, rel=1e-9, abs=1e-9) if isinstance(then, float) else then
    return [] if now == expected else [f"{path} is {now!r}, and was {then!r}"]


def codes(holder):
    return {detail["code"] for detail in holder.get("warning_details", [])}


def without(holder, *keys):
    return {key: value for key, value in holder.items() if key not in keys}


def assert_same_result(now, then, name):
    """A certificate may gain warnings, and keeps the words of those that it had. A text may gain its remedy."""
    assert now, name
    own, given = now["certificate"], then["certificate"]
    messages = [detail["message"] for detail in own.get("warning_details", [])]
    assert set(given.get("warnings", [])) <= {*own.get("warnings", []), *messages}, name
    assert codes(given) <= codes(own), name
    then = then | {"certificate": without(given, "warnings", "warning_details")}
    assert differences(now, then, name) == []


def restated(status):
    """A pattern for the figures that today's code works out otherwise than the releases did. None may be lost."""
    figures = [r"mean\.\w+", "provisional_mean", r"lift\.value"]
    if any(goal.get("relative") for goal in status["settings"]["goal"].values()):
        figures.append(r"lift\.\w+")  # Its ends rest on the interval of the control's mean.
    if "period" in status["settings"]:
        figures.append(r"lift\.\w+")  # Its ends follow the average so far, and do not wait for the period's end.
    patterns = [rf"\.arms\[\d+\]\.{figure}" for figure in figures]
    if "result" in status and not status.get("measuring"):
        patterns += [r"\.share", r"\.pending"]  # They are now those of what is served.
    return re.compile(rf"({'|'.join(patterns)}) is (?!None)")


def assert_same_status(now, then, name):
    """A status may gain warnings, and may word them anew."""
    assert codes(then) <= codes(now), name
    assert ("result" in now) == ("result" in then), name
    if "result" in then:
        assert_same_result(now["result"], then["result"], name)
    if then.get("sample_ratio_alarm"):
        then = without(then, "progress")  # No evidence brings an answer nearer then, so none is shown.
    found = differences(now, without(then, "result", "warnings", "warning_details", *FORECAST), name)
    assert [each for each in found if not restated(then).search(each)] == []


async def assert_same_readings(run, then, *ignored, but=()):
    now = await run.readings()
    assert now.keys() == then.keys()
    for name in without(then, *but):
        assert_same_status(now[name], without(then[name], *ignored), name)


async def assert_same_replies(run, calls):
    for call in calls:
        replies = await receipts.repeat(run.stub, *call)
        now, then = (MessageToDict(reply, preserving_proto_field_name=True) for reply in replies)
        if "experiment" in then:
            assert_same_status(now["experiment"], then["experiment"], call[0])
        else:
            assert differences(now, then, call[0]) == []


@pytest.mark.parametrize("db", ["sqlite", pytest.param("postgres", marks=SLOW)], indirect=True)
@pytest.mark.parametrize(
    "pin", [pytest.param(pin, id=name, marks=() if name == "troubles" else SLOW) for name, pin in PINS.items()]
)
async def test_half_run_experiments_end_with_the_certificates_that_the_release_gave(pin, db, tmp_path):
    thaw(pin.store, db, tmp_path)
    readings = None if pin is FIRST else pin.read("readings")
    async with Run(db, pin.scenarios, pin.frozen_after).serving() as run:
        if readings:
            # The retries come first, so the readings show that none of them counted again.
            await assert_same_replies(run, readings["calls"])
            await assert_same_readings(run, readings["frozen"])
        exports = await run.finish(pin.days)
        withheld = WITHHELD.get(pin.name, {})
        for name, cause in withheld.items():
            status = await (await run.client.experiment(name)).status()
            assert not status.result or status.result.outcome == "inconclusive", name
            assert cause in (status.result.certificate.claim if status.result else " ".join(status.warnings)), name
        for name, export in without(pin.exports, *withheld).items():
            then = json.loads(export)["result"]
            assert_same_result(json.loads(exports[name]).get("result"), then, name)
            if exports[name] != export:  # The release's own is verified in test_exports.
                assert verified(exports[name], tmp_path)["outcome"] == then["outcome"]
        if readings:
            # New pulls' ids depend on where the server cuts a batch, and that depends on its speed.
            await assert_same_readings(run, readings["finished"], "pull_digest", but=withheld)


async def test_what_a_holdout_measured_under_the_release_outlasts_the_next_rollout(tmp_path):
    pin, db = PINS["features"], str(tmp_path / "stoprule.db")
    thaw(pin.store, db, tmp_path)
    then = pin.read("readings")["frozen"]["rolled-out"]["rollout"]
    async with Run(db, pin.scenarios, pin.frozen_after).serving() as run:
        experiment = await run.client.experiment("rolled-out")
        [kept] = (await experiment.rollout("a")).earlier_rollouts
        exported = json.loads(await experiment.export())["rollouts"][0]
    measured = [(int(arm["count"]), arm["raw_mean"]) for arm in then["arms"]]
    assert [(arm.count, arm.raw_mean) for arm in kept.arms] == measured
    assert [(int(arm["count"]), arm["raw_mean"]) for arm in exported["arms"]] == measured
    assert (exported["start_time"], exported["metrics"].keys()) == (then["start_time"], then["metrics"].keys())
