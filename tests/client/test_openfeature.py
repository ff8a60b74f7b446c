import math
import struct
import subprocess
import sys
from datetime import timedelta

import pytest
from openfeature import api
from openfeature.evaluation_context import EvaluationContext
from openfeature.event import ProviderEvent
from openfeature.track import TrackingEventDetails

from stoprule.client import Bounded, Client, Metric
from stoprule.client.openfeature import StopruleProvider, chores
from tests.support.servers import eventually

ANN, BOB = EvaluationContext("ann"), EvaluationContext("bob")


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


@pytest.fixture
def flags(client, name):
    api.set_provider_and_wait(StopruleProvider(client, events={"purchase": [name, "never-created"]}))
    yield api.get_client()
    api.shutdown()


@pytest.fixture(params=[timedelta(seconds=1), None], ids=["local", "remote"])
def create(request, client, name, leased):
    def create(a, b, **settings):
        return client.create(name, **leased | {"lease": request.param} | settings, weights={"a": a, "b": b})

    return create


def test_the_declared_attributes_of_the_context_are_the_segments(flags, create, name):
    experiment = create(a=0, b=1, segments={"device": ["mobile"], "paid": ["true"]})
    context = EvaluationContext("ann", {"device": "mobile", "paid": ["odd"], "email": "ann@example.com"})
    assert flags.get_string_value(name, "default", context) == "b"
    eventually(lambda: [row.segments for row in experiment.export_pulls()] == [{"device": "mobile", "paid": "other"}])


def test_a_flag_is_an_experiment_and_an_event_is_a_reward(flags, create, name, caplog):
    experiment = create(a=0, b=1)
    details = flags.get_string_details(name, "default", ANN)
    assert (details.value, details.variant, details.reason, details.error_code) == ("b", "b", "SPLIT", None)
    assert flags.get_string_value(name, "default", BOB) == "b"
    flags.track("purchase", ANN)
    flags.track(name, BOB, TrackingEventDetails(value=0))
    flags.track("purchase", EvaluationContext("stranger"))
    flags.track("unrelated", ANN)
    api.shutdown()
    assert caplog.text == ""
    assert experiment.report_batch(units=["ann", "bob"], rewards=[1, 0]) == ["duplicate"] * 2
    assert experiment.status().pulls == 2


async def test_it_resolves_from_a_coroutine(flags, create, name):
    create(a=0, b=1)
    assert await flags.get_string_value_async(name, "default", ANN) == "b"
    codes = [(await flags.get_boolean_details_async(each, True, ANN)).error_code for each in (name, "never-created")]
    assert codes == ["TYPE_MISMATCH", "FLAG_NOT_FOUND"]


def test_a_purchase_is_a_conversion_and_its_price_a_further_metric(client, create, name, caplog):
    experiment = create(a=0, b=1, max_pulls=1, metrics={"revenue": Metric(Bounded(0, 100), missing=0)})
    recipients = [name, (name, "misspelt"), (name, "revenue")]
    api.set_provider_and_wait(StopruleProvider(client, events={"purchase": recipients}))
    flags = api.get_client()
    flags.get_string_value(name, "default", ANN)
    flags.track("purchase", ANN, TrackingEventDetails(value=59.9))
    eventually(lambda: experiment.status().pulls)
    api.shutdown()
    assert ["misspelt" in message for message in caplog.messages] == [True]
    assert [arm.mean for arm in experiment.wait(60).certificate.counts if arm.count] == [1]
    assert experiment.status().metrics["revenue"].arms[1].mean.value == pytest.approx(59.9)


def test_an_event_reaches_the_next_experiment_of_its_name(flags, create, name):
    experiment = create(a=0, b=1)
    flags.get_string_value(name, "default", ANN)
    flags.track(name, ANN)
    eventually(lambda: experiment.status().observations)
    experiment.delete()
    successor = create(a=1, b=0)
    eventually(lambda: flags.get_string_value(name, "default", ANN) == "a")
    flags.track(name, ANN)
    api.shutdown()
    assert successor.status().observations == 1


def test_an_event_from_just_before_a_call_enrols_its_unit_does_not_count(flags, client, name, leased, monkeypatch):
    monkeypatch.setattr(chores, "SEND_PAUSE", 300)
    experiment = client.create(name, **leased | {"lease": None})
    flags.get_string_value(name, "default", BOB)
    for user in ANN, BOB:
        flags.track(name, user)
        flags.get_string_value(name, "default", user)
    api.shutdown()
    assert experiment.report_batch(units=["ann", "bob"], rewards=[1, 1]) == ["accepted", "duplicate"]


def test_closing_the_client_sends_the_events(flags, client, server, create, name):
    create(a=0, b=1)
    flags.get_string_value(name, "default", ANN)
    flags.track(name, ANN)
    client.close()
    with Client(server.address) as other:
        assert other.experiment(name).status().observations == 1


def test_the_context_gives_the_covariate(create, relay, name):
    create(a=0, b=1)
    with Client(relay.address) as client:
        api.set_provider_and_wait(StopruleProvider(client))
        given = [EvaluationContext("ann", {"covariate": value}) for value in ("high", 0.31)]
        codes = [api.get_client().get_string_details(name, "default", each).error_code for each in given]
        api.shutdown()
    assert codes == ["INVALID_CONTEXT", None]
    assert sum(struct.pack("<d", 0.31) in request for request in relay.requests) == 1


def test_an_override_is_a_targeting_match(flags, create, name):
    create(a=0, b=1, overrides={"ann": "a"})
    details = flags.get_string_details(name, "default", ANN)
    assert (details.value, details.reason) == ("a", "TARGETING_MATCH")


def test_a_result_changes_the_configuration(flags, create, name, monkeypatch):
    monkeypatch.setattr(chores, "LOOK_PAUSE", 0.02)
    experiment, changes = create(a=0, b=1), []
    api.add_handler(ProviderEvent.PROVIDER_CONFIGURATION_CHANGED, lambda details: changes.append(details.flags_changed))
    flags.get_string_value(name, "default", ANN)
    experiment.cancel()
    eventually(lambda: flags.get_string_value(name, "default", ANN) and changes)
    assert changes == [[name]]


def test_an_uncounted_arm_says_why(flags, create, name):
    experiment = create(a=0, b=1)
    experiment.pause()
    assert flags.get_string_details(name, "default", ANN).reason == "DEFAULT"
    experiment.cancel()
    assert eventually(lambda: flags.get_string_details(name, "default", ANN).reason == "STATIC")


def test_it_follows_a_name_to_its_next_experiment(flags, create, name):
    experiment = create(a=0, b=1)
    assert flags.get_string_value(name, "default", ANN) == "b"
    experiment.delete()
    eventually(lambda: flags.get_string_details(name, "default", ANN).error_code == "FLAG_NOT_FOUND")
    create(a=1, b=0)
    assert flags.get_string_value(name, "default", ANN) == "a"


def test_a_bad_event_is_logged_and_not_raised(flags, create, name, caplog):
    experiment = create(a=0, b=1)
    flags.get_string_value(name, "default", ANN)
    flags.track(name)
    flags.track("purchase", ANN, TrackingEventDetails(value=math.nan))
    flags.track(name, ANN, TrackingEventDetails(value=-2))
    api.shutdown()
    causes = ["'targeting_key'", "'value'", "refused for their value"]
    assert [cause in message for cause, message in zip(causes, caplog.messages, strict=True)] == [True] * 3
    assert experiment.status().refused == 1


def test_an_error_gives_the_default_and_its_code(flags, client, name, leased):
    client.create(name, **leased)
    failures = [
        ("FLAG_NOT_FOUND", flags.get_string_details("never-created", "default", ANN), "default"),
        ("FLAG_NOT_FOUND", flags.get_string_details("no\nname", "default", ANN), "default"),
        ("FLAG_NOT_FOUND", flags.get_boolean_details("never-created", True, ANN), True),
        ("FLAG_NOT_FOUND", flags.get_object_details("no\nname", {}, ANN), {}),
        ("TARGETING_KEY_MISSING", flags.get_string_details(name, "default"), "default"),
        ("INVALID_CONTEXT", flags.get_string_details(name, "default", EvaluationContext("x" * 300)), "default"),
        ("TYPE_MISMATCH", flags.get_boolean_details(name, True, ANN), True),
        ("TYPE_MISMATCH", flags.get_integer_details(name, 3, ANN), 3),
        ("TYPE_MISMATCH", flags.get_float_details(name, 0.5, ANN), 0.5),
        ("TYPE_MISMATCH", flags.get_object_details(name, {"a": 1}, ANN), {"a": 1}),
    ]
    client.close()
    failures.append(("GENERAL", flags.get_string_details(name, "default", ANN), "default"))
    for code, details, default in failures:
        assert (details.error_code, details.value, details.reason) == (code, default, "ERROR")


def test_the_client_does_not_need_it():
    program = "import sys, stoprule.client; sys.exit('openfeature' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0
