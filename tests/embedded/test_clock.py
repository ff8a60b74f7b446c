from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from openfeature.evaluation_context import EvaluationContext

from stoprule.client import BeatsControl, Binary, InvalidArgumentError, Outcome
from stoprule.client.openfeature import StopruleProvider
from stoprule.embedded import EmbeddedClient, ManualClock

START = datetime(2024, 3, 4, tzinfo=UTC)
TICK, HOUR, DAY = timedelta(microseconds=1), timedelta(hours=1), timedelta(days=1)
SETTINGS = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.02), "reward": Binary(), "seed": 1}
SETTINGS |= {"window": DAY, "missing": 0}
RATES = {"old": 0.1, "new": 0.2}


@pytest.fixture
def clock():
    return ManualClock(START)


@pytest.fixture
def client(clock):
    with EmbeddedClient(clock=clock) as client:
        yield client


def test_windows_close_at_their_moment_in_every_client_of_the_clock(client, clock):
    with EmbeddedClient(clock=clock) as other:
        experiments = [each.create("windows", **SETTINGS) for each in (client, other)]
        for experiment in experiments:
            experiment.next_batch(units=[str(unit) for unit in range(6_000)])
        clock.advance(DAY + experiments[0].status().settings.grace - TICK)
        assert [each.status().expired for each in experiments] == [0, 0]
        clock.advance(TICK)
        assert [each.status().expired for each in experiments] == [6_000, 6_000]
    clock.advance(DAY)
    assert client.experiment("windows").status().create_time == START


def test_a_deadline_ends_an_idle_experiment(client, clock):
    experiment = client.create("idle", **SETTINGS, deadline=3 * DAY)
    clock.advance(365 * DAY)
    assert experiment.wait(0).outcome is Outcome.INCONCLUSIVE
    assert clock.now() == START + 365 * DAY


def test_a_large_batch_is_counted_while_the_clock_stands_still(client):
    experiment = client.create("large", **SETTINGS | {"window": None, "missing": None}, policy="fixed")
    for _ in range(20):
        if (batch := experiment.next_batch(5_000)).result:
            break
        experiment.report_batch(batch.ids, [arm == "new" for arm in batch.arms])
    assert experiment.wait(0).arm == "new"


def rehearse_locally():
    clock, chance = ManualClock(START), np.random.default_rng(1)
    with EmbeddedClient(clock=clock) as client:
        experiment = client.create("local", **SETTINGS, lease=timedelta(minutes=5))
        assigner = experiment.local()
        for step in range(4 * 28):
            clock.advance(6 * HOUR)
            if assigner.result:
                break
            for unit in (f"{step}-{each}" for each in range(100)):
                if chance.random() < RATES[assigner.assign(unit).arm]:
                    assigner.report(unit, 1)
        return experiment.status(), assigner.deliveries, clock.now()


def test_a_rehearsal_with_an_assigner_answers_after_a_whole_week_and_can_be_repeated():
    status, deliveries, end = rehearse_locally()
    assert status.result.arm == "new"
    assert end == START + 8 * DAY  # The last units of the week came on the seventh day, and had a day's window.
    assert (status.late, status.refused, status.unexposed, deliveries.rejected, status.warnings) == (0, 0, 0, 0, ())
    again, *_ = rehearse_locally()
    assert (again.result, again.arms) == (status.result, status.arms)


def test_an_assigner_stamps_events_by_the_clock_and_follows_the_server_when_it_moves(client, clock):
    experiment = client.create("stamps", **SETTINGS, lease=HOUR)
    assigner = experiment.local()
    assert all(assigner.assign(unit).enrolled for unit in ("prompt", "slow"))
    clock.advance(DAY - HOUR)
    assigner.report("prompt", 1)
    assert assigner.assign("later").enrolled
    clock.advance(2 * HOUR)
    assigner.report("slow", 1)
    experiment.pause()
    clock.advance(HOUR)
    assert not assigner.assign("paused").enrolled
    status = experiment.status()
    assert (status.pulls, status.observations, status.late) == (3, 1, 1)


def test_an_assigner_turns_nobody_away_while_the_clock_stands_still(client):
    experiment = client.create("crowd", **SETTINGS, lease=HOUR)
    with experiment.local(max_queue=10) as assigner:
        assert all(assigner.assign(unit).enrolled and assigner.report(unit, 0) for unit in range(50))
    assert experiment.status().observations == 50


def test_a_tracked_event_has_the_time_of_the_clock_and_arrives_before_it_moves(client, clock):
    experiment, provider = client.create("flag", **SETTINGS), StopruleProvider(client)
    provider.resolve_string_details("flag", "old", EvaluationContext("ann"))
    clock.advance(HOUR)
    provider.track("flag", EvaluationContext("ann"))
    clock.advance(7 * DAY)
    status = experiment.status()
    assert (status.observations, status.late) == (1, 0)


@pytest.mark.parametrize("duration", [60, -TICK, timedelta.max, None])
def test_it_only_goes_forward_by_a_timedelta(clock, duration):
    with pytest.raises(InvalidArgumentError, match=r"^duration: "):
        clock.advance(duration)
    assert clock.now() == START


@pytest.mark.parametrize("start", [datetime(2024, 3, 4), "2024-03-04", datetime(1900, 1, 1, tzinfo=UTC)])
def test_it_starts_at_a_moment_with_a_time_zone(start):
    with pytest.raises(InvalidArgumentError, match=r"^start: "):
        ManualClock(start)
