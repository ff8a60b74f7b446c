"""OFREP, mostly through OpenFeature's own provider for Python."""

import asyncio
from datetime import timedelta

import pytest
from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from stoprule.client import BeatsControl
from stoprule.server.api import listings
from tests.server.http.calling import post
from tests.support.embedded import SETTINGS, finish

FLAGS = "/ofrep/v1/evaluate/flags"
ANN = {"context": {"targetingKey": "ann"}}


@pytest.fixture
def evaluate(api):
    token = {"Authorization": "Bearer token-for-tests-report"}
    provider = OFREPProvider(f"http://{api.http_address}", headers_factory=lambda: token)
    provider.session.trust_env = False
    openfeature.set_provider_and_wait(provider, "ofrep")

    async def evaluate(name, unit, **attributes):
        context, flags = EvaluationContext(unit, attributes), openfeature.get_client("ofrep")
        details = await asyncio.to_thread(flags.get_string_details, name, "default", context)
        return details.value, details.error_code or details.reason

    yield evaluate
    provider.session.close()
    openfeature.clear_providers()


async def test_the_declared_attributes_of_the_context_are_the_segments(api, evaluate):
    experiment = await api.admin.create("shop", **SETTINGS, segments={"device": ["mobile"], "paid": ["true"]})
    assert (await evaluate("shop", "ann", device="mobile", paid=True, email="x" * 300, cart={"a": 1}))[1] == "SPLIT"
    assert [row.segments async for row in experiment.export_pulls()] == [{"device": "mobile", "paid": "true"}]


async def test_a_flag_is_the_units_one_pull_and_then_the_answer(api, evaluate):
    experiment = await api.admin.create("shop é/cart", **SETTINGS)
    first, again = [await evaluate("shop é/cart", "ann", plan="gold") for _ in range(2)]
    pull = await experiment.next("ann")
    assert (first, again, pull.is_new) == ((pull.arm, "SPLIT"), (pull.arm, "SPLIT"), False)
    await experiment.report(unit="ann", reward=pull.arm == "b")
    await experiment.pause()
    assert (await evaluate("shop é/cart", "bob"))[1] == "STATIC"
    assert (await experiment.status()).pulls == 1
    await experiment.resume()
    await finish(experiment)
    assert await evaluate("shop é/cart", "bob") == ("b", "STATIC")


async def test_the_context_gives_the_covariate_and_targeting_shows_in_the_reason(api, evaluate):
    experiment = await api.admin.create("one", **SETTINGS, overrides={"qa": "b"})
    assert await evaluate("one", "qa") == ("b", "TARGETING_MATCH")
    assert [(await evaluate("one", "ann", covariate=each))[1] for each in ("high", 10**400, 2)] == [
        *["INVALID_CONTEXT"] * 2,
        "SPLIT",
    ]
    await experiment.update(traffic=0)
    assert await evaluate("one", "bob") == ("a", "STATIC")


async def test_a_unit_outside_the_traffic_gets_the_arm_that_was_rolled_out(api, evaluate):
    await finish(experiment := await api.admin.create("one", **SETTINGS | {"goal": BeatsControl("a")}))
    await experiment.rollout("b", holdout=0.1)
    await experiment.update(traffic=0)
    assert await evaluate("one", "bob") == ("b", "STATIC")


async def test_an_added_arm_needs_no_header(api, evaluate):
    experiment = await api.admin.create("one", **SETTINGS | {"goal": BeatsControl("a")}, max_arms=3)
    await experiment.add_arm("c")
    assert (await evaluate("one", "ann"))[1] == "SPLIT"


async def test_errors_give_the_default_and_their_code(api, evaluate):
    await api.admin.create("one", **SETTINGS)
    await api.admin.create("local", **SETTINGS, window=timedelta(days=1), missing=0, lease=timedelta(minutes=1))
    cases = {
        ("two", "ann"): "FLAG_NOT_FOUND",
        ("x" * 300, "ann"): "FLAG_NOT_FOUND",
        ("", "ann"): "FLAG_NOT_FOUND",
        ("one", None): "TARGETING_KEY_MISSING",
        ("one", 7): "INVALID_CONTEXT",
        ("one", "x" * 300): "INVALID_CONTEXT",
        ("local", "ann"): "GENERAL",
    }
    assert [await evaluate(*case) for case in cases] == [("default", code) for code in cases.values()]
    for body in (b"{", b"[]", b'{"context": 1}', b'{"context": {"\xff": 1}}', b'{"context": {"a":' + b"[" * 9_000):
        reply = await post(api, f"{FLAGS}/one", body)
        assert (reply.status, reply.body["key"], reply.body["errorCode"]) == (400, "one", "PARSE_ERROR")
    assert (await post(api, f"{FLAGS}/%ff%00", ANN)).body["errorCode"] == "FLAG_NOT_FOUND"
    assert [(await post(api, f"{FLAGS}/one", ANN, who)).status for who in (None, "read", "shop")] == [401, 403, 403]


async def test_the_bulk_route_gives_only_answers_and_enrols_nobody(api, monkeypatch):
    async def flags(who):
        return {flag["key"]: flag["value"] for flag in (await post(api, FLAGS, ANN, who)).body["flags"]}

    monkeypatch.setattr(listings, "USUAL_PAGE", 1)
    running, cancelled = [await api.admin.create(name, **SETTINGS) for name in ("running", "cancelled")]
    await cancelled.cancel()
    await finish(measuring := await api.admin.create("measuring", **SETTINGS, after_result="keep"))
    await finish(await api.admin.create("shop_é/done", **SETTINGS))
    await finish(done := await api.admin.create("done", **SETTINGS))
    before = (await measuring.status()).pulls
    assert await flags("admin") == {"shop_é/done": "b", "done": "b"}
    assert await flags("report") == await flags("visit") == {}
    assert await flags("shop") == {"shop_é/done": "b"}
    assert [(await post(api, FLAGS, ANN, who)).status for who in (None, "read")] == [401, 403]
    assert [(await each.status()).pulls for each in (running, measuring)] == [0, before]

    cached = {"If-None-Match": (await post(api, FLAGS, ANN)).headers["ETag"]}
    assert (await post(api, FLAGS, ANN, headers=cached)).status == 304
    await done.rollout("a")
    assert (await post(api, FLAGS, ANN, headers=cached)).body["flags"][1]["value"] == "a"
