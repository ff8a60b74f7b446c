from datetime import timedelta

import numpy as np
import pytest

from stoprule.client import BeatsControl, Binary, InvalidArgumentError, NoWorseThan, SegmentGuess

SETTINGS = {"arms": ["old", "new"], "goal": BeatsControl("old"), "reward": Binary()}
SEGMENTS = {"segments": {"device": ["mobile", "=1+1"], "paid": ["true", "7"]}}


def values(experiment, attribute="device"):
    return [row.segments[attribute] for row in experiment.export_pulls()]


def test_no_value_fails_a_call_and_forgetting_removes_a_units(client, name):
    experiment = client.create(name, **SETTINGS, **SEGMENTS)
    assert client.create(name, **SETTINGS, **SEGMENTS).uid == experiment.uid
    experiment.next(name, segments={"device": "mobile", "paid": True})
    odd = [None, np.nan, "\ud800", "x" * 10**6, {"a": 1}, "=1+1"]
    experiment.next_batch(units=range(6), segments={"device": odd, "paid": np.array([7, 7, 7, 8, np.nan, 7.5])})
    assert values(experiment) == ["mobile", *["other"] * 5, "=1+1"]
    assert values(experiment, "paid") == ["true", "7", "7", "7", "other", "other", "other"]
    client.forget(name)
    assert (values(experiment)[0], values(experiment, "paid")[:2]) == ("other", ["other", "7"])


def test_a_batch_that_is_cut_keeps_each_value_with_its_unit(client, name):
    experiment = client.create(name, **SETTINGS, **SEGMENTS)
    devices = ["mobile" if unit % 3 else "other" for unit in range(2_500)]
    with pytest.raises(InvalidArgumentError, match="segments: 'os' is not an attribute"):
        experiment.next_batch(units=range(2_500), segments={"os": devices})
    experiment.next_batch(units=[0, *range(2_500)], segments={"device": ["other", "mobile", *devices[1:]]})
    assert values(experiment) == devices


def test_an_assigner_sends_a_units_first_values(client, name):
    hour = timedelta(hours=1)
    experiment = client.create(name, **SETTINGS, **SEGMENTS, window=hour, missing=0, lease=hour)
    local = experiment.local()
    with pytest.raises(InvalidArgumentError, match="segments: 'os' is not an attribute"):
        local.assign("ann", segments={"os": "x"})
    for unit, segments in [("ann", {"device": "mobile"}), ("ann", {"device": "=1+1"}), ("bob", None)]:
        local.assign(unit, segments=segments)
    local.close()
    assert values(experiment) == ["mobile", "other"]


def test_a_plan_says_that_a_rare_segment_may_hold_up_the_answer(client):
    asked = {"goal": BeatsControl("old"), "reward": Binary(), "guardrail": NoWorseThan("old", 0.01, each="device")}
    guesses = [SegmentGuess("device", "mobile", 0.001, {"old": 0.1, "new": 0.1})]
    forecast = client.plan({"old": 0.1, "new": 0.12}, **asked, **SEGMENTS, segment_guesses=guesses, policies=())
    assert forecast.notes[0].endswith("hold up the answer for good: where 'device' is 'mobile'.")
