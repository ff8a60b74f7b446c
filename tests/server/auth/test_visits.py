"""The scope `visit`, whose token every visitor of a page can read."""

from stoprule.server.api.methods import METHODS
from tests.server.http.calling import SHOP, post
from tests.server.http.conftest import api  # noqa: F401
from tests.support.embedded import SETTINGS, fetch, finish


async def visit(server, method, **request):
    return await post(server, method, {"name": "one", **request}, "visit", {"Origin": SHOP})


async def test_a_visitor_is_enrolled_and_rewarded_by_unit_and_can_do_nothing_else(api):  # noqa: F811
    experiment = await api.admin.create("one", **SETTINGS)
    other = (await experiment.next("other")).id
    assert (await visit(api, "Next", unit="ann")).body["assigned"]["isNew"]
    assert (await visit(api, "NextBatch", units=["ann", "bob"])).body["isNew"] == [False, True]
    assert (await visit(api, "Report", unit="ann", reward=1)).body == {"fate": "FATE_ACCEPTED"}
    assert (await visit(api, "ReportBatch", units=["bob"], rewards=[0])).body == {"fates": ["FATE_ACCEPTED"]}
    flag = await visit(api, "/ofrep/v1/evaluate/flags/one", context={"targetingKey": "ann"})
    assert flag.body["reason"] == "SPLIT"

    refused = [
        await visit(api, "NextBatch", count=5),
        await visit(api, "Report", pullId=other, reward=1),
        await visit(api, "ReportBatch", pullIds=[other], rewards=[1]),
        await visit(api, "ResolvePulls", pullIds=[other], resolution="RESOLUTION_RELEASE"),
        await visit(api, "AliasUnits", units=["ann"], others=["other"]),
        *[await visit(api, method) for method in METHODS.keys() - {"Plan", "Watch", "JoinCalls"}],
    ]
    assert {reply.status for reply in refused} == {403}
    assert (await visit(api, "Report", unit="ann", pullId=other, reward=1)).status == 400
    assert (await visit(api, "ReportBatch", units=["ann"], pullIds=[other], rewards=[1])).status == 400
    for path in ("/", "/metrics"):
        assert (await fetch(api, path, headers={"Authorization": "Bearer token-for-tests-visit"}))[0] == 403
    status = await experiment.status()
    assert (status.pulls, status.observations, status.pending) == (3, 2, 1)


async def test_a_visitor_sees_no_certificate_and_no_other_pull(api):  # noqa: F811
    await finish(experiment := await api.admin.create("one", **SETTINGS, after_result="keep"))
    assert (await visit(api, "Next", unit="ann")).body.keys() == {"arm", "assigned"}
    await experiment.cancel()
    for reply in (await visit(api, "Next", unit="bob"), await visit(api, "NextBatch", units=["bob"])):
        assert reply.body["result"] == {"outcome": "OUTCOME_ARM", "arm": "b"}
    assert "certificate" in (await post(api, "Next", {"name": "one"}, "report")).body["result"]

    pull = await (await api.admin.create("full", **SETTINGS | {"max_pulls": 2})).next_batch(2)
    reply = await visit(api, "Next", name="full", unit="ann")
    assert reply.body["wait"]["reason"] == "WAIT_REASON_BUDGET"
    assert str(pull.ids[0]) not in str(reply.body)


async def test_each_of_a_visitors_joined_calls_is_held_to_the_scope(api):  # noqa: F811
    async def join(*groups, token="visit"):
        return await post(api, "JoinCalls", {"groups": groups}, token)

    await finish(experiment := await api.admin.create("one", **SETTINGS, after_result="keep"))
    other, ann = await experiment.next("other"), {"name": "one", "nextCount": 3, "units": ["ann"] * 3}
    pulls = (await experiment.status()).pulls
    for bad in ({"name": "one", "nextCount": 1}, {"name": "one", "pullIds": [other.id], "rewards": [1]}):
        assert (await join(ann, bad)).status == 403
    assert (await experiment.status()).pulls == pulls
    replies = (await join(ann, {"name": "one", "units": ["ann"], "rewards": [1]})).body["replies"]
    assert (replies[0].keys(), replies[1]) == ({"arms", "pullIds", "isNew"}, {"fates": ["FATE_ACCEPTED"]})
    assert "standingResult" in (await join(ann, token="report")).body["replies"][0]
    [both] = (await join({"name": "one", "units": ["ann"], "pullIds": [other.id], "rewards": [1]})).body["replies"]
    assert both["others"][0]["refusal"]["code"] == "INVALID_ARGUMENT"
    await experiment.cancel()
    [ended] = (await join(ann)).body["replies"][0]["others"]
    assert ended["next"]["result"] == {"outcome": "OUTCOME_ARM", "arm": "b"}
