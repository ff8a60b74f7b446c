"""A batch that is too large for one request is sent in parts, and reads as one."""

from datetime import UTC, datetime

import pytest

from stoprule.client import BestArm, Binary, InvalidArgumentError
from stoprule.client.calls import batch_parts
from stoprule.v1.pulls_pb2 import NextBatchRequest
from tests.client.relay import drop

UNITS = [f"user-{number}" + "x" * (200 * (number < 10)) for number in range(100)]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(batch_parts, "PART_BYTES", 700)


@pytest.fixture
def create(connect, relay, name):
    def create(**settings):
        experiment = connect(relay.address).create(name, ["a", "b"], BestArm(0.001), Binary(), seed=1, **settings)
        relay.requests.clear()
        return experiment

    return create


def test_each_part_is_small_and_counts_once(create, relay):
    experiment = create()
    relay.faults = [lambda _: None, drop]
    batch = experiment.next_batch(units=[*UNITS, UNITS[0]])
    assert (batch.units, batch.is_new) == ([*UNITS, UNITS[0]], [True] * 100 + [False])
    assert (batch.wait, batch.fallback_arm, batch.ids[-1], len(set(batch.ids))) == (None, None, batch.ids[0], 100)
    assert [experiment.next(unit).arm for unit in UNITS[::20]] == batch.arms[:100:20]
    rewards = [2 if place % 7 == 0 else 0 for place in range(100)]
    fates = experiment.report_batch(units=UNITS, rewards=rewards, event_times=[datetime.now(UTC)] * 100)
    assert fates == ["invalid" if reward else "accepted" for reward in rewards]
    assert max(map(len, relay.requests)) <= 700


def test_a_short_part_says_why_and_later_units_keep_their_pulls(create):
    experiment = create(max_pulls=50)
    last = experiment.next(UNITS[-1])
    batch = experiment.next_batch(units=UNITS)
    assert (batch.units, batch.ids[-1]) == ([*UNITS[:49], UNITS[-1]], last.id)
    assert (batch.wait.reason, batch.fallback_arm) == ("budget", "a")


def test_every_part_s_overrides_are_given(create):
    overrides = {UNITS[0]: "b", UNITS[50]: "a"}
    batch = create(overrides=overrides).next_batch(units=UNITS)
    assert (batch.overrides, len(batch)) == (overrides, 98)


def test_covariates_stay_with_their_units(create, relay):
    covariates = [None if place % 3 else place for place in range(100)]
    create().next_batch(units=UNITS, covariates=covariates)
    sent = [
        (unit, None if place in request.covariates.absent else request.covariates.values[place])
        for request in map(NextBatchRequest.FromString, relay.requests)
        for place, unit in enumerate(request.units)
    ]
    assert len(relay.requests) > 1
    assert sent == list(zip(UNITS, covariates, strict=True))


def test_columns_of_unequal_length_send_no_part(create, relay):
    with pytest.raises(InvalidArgumentError, match="rewards: holds 99 items for 100 units"):
        create().report_batch(units=UNITS, rewards=[0] * 99)
    assert relay.requests == []


def test_an_assigner_sends_in_parts_too(create, relay, leased):
    experiment = create(**{key: leased[key] for key in ("window", "missing", "lease")})
    local = experiment.local()
    for unit in UNITS:
        local.assign(unit)
        local.report(unit, 0)
    local.close()
    assert (local.deliveries.sent, experiment.status().observations) == (200, 100)
    assert max(map(len, relay.requests)) <= 700


def test_the_overrides_of_every_part_are_given(create):
    overrides = {UNITS[0]: "a", UNITS[-1]: "b"}
    batch = create(overrides=overrides).next_batch(units=UNITS)
    assert (batch.overrides, batch.units) == (overrides, UNITS[1:-1])
