"""The metrics of one event go in one batch."""

from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from stoprule.client import Bounded, Metric
from stoprule.client.calls.call import Target
from stoprule.client.local.outbox import reward_requests
from stoprule.client.local.reward_tables import TOGETHER_MICROS, Reward
from stoprule.v1.pulls_pb2 import ReportBatchRequest

METRICS = [None, "spend", "visits"]


def test_an_assigner_sends_the_metrics_of_its_events_in_one_call(connect, relay, client, name, leased, monkeypatch):
    monkeypatch.setattr("stoprule.client.local.assignment.LONGEST_SEND_PAUSE", 3600)
    experiment = client.create(name, **leased, metrics=dict.fromkeys(METRICS[1:], Metric(Bounded(0, 9), missing=0)))
    with closing(connect(relay.address).experiment(name).local()) as local:
        for unit in range(50):
            local.assign(unit)
        local.flush()
        relay.requests.clear()
        now = datetime.now(UTC)
        for unit in range(50):
            for value, metric in enumerate(METRICS):
                local.report(unit, value, metric=metric, event_time=now)
    [request] = map(ReportBatchRequest.FromString, relay.requests)
    assert (request.rewards, request.metrics["visits"].values) == ([0] * 50, [2] * 50)
    assert (local.deliveries.sent, local.deliveries.queued, local.deliveries.rejected) == (200, 0, 0)
    status = experiment.status()
    assert [status.observations, *(metric.observations for metric in status.metrics.values())] == [50] * 3


def test_values_that_were_reported_a_moment_apart_are_one_event():
    rewards = [
        Reward("ann", 1, 100),
        Reward("bob", 0, 150),
        Reward("bob", 5, 160, "spend"),
        Reward("ann", 7, 200, "spend"),
    ]
    [request] = reward_requests(Target("one"), rewards)
    assert (request.units, request.event_time_micros) == (["ann", "bob"], [100, 150])
    assert (request.rewards, request.metrics["spend"].values) == ([1, 0], [7, 5])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from([1, 2, 10**6]), st.sampled_from(METRICS))))
def test_each_value_is_sent_once_in_its_order_and_with_its_time(events):
    rewards = [Reward(unit, place, micros, metric) for place, (unit, micros, metric) in enumerate(events)]
    queued, sent = defaultdict(list), defaultdict(list)
    for reward in rewards:
        queued[reward.unit, reward.metric].append(reward.value)
    requests = list(reward_requests(Target("one"), rewards))
    for request in requests:
        columns = {name: column.values for name, column in request.metrics.items()}
        if request.rewards:
            columns[None] = request.rewards
        for metric, values in columns.items():
            for unit, micros, value in zip(request.units, request.event_time_micros, values, strict=True):
                assert 0 <= rewards[int(value)].micros - micros <= TOGETHER_MICROS
                sent[unit, metric].append(value)
    assert sent == queued
    assert len(requests) <= 2 * len(METRICS)
