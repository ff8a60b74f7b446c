"""Scopes and prefixes, on both ports."""

import base64
from contextlib import aclosing, suppress

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from stoprule.client import AsyncClient, InvalidArgumentError, PermissionDeniedError, UnauthenticatedError
from stoprule.server.api import listings
from stoprule.server.api.methods import METHODS
from stoprule.server.app import SERVICE
from stoprule.server.auth.access import Grant, Scope
from stoprule.server.auth.tokens import Tokens
from stoprule.v1.joining_pb2 import JoinCallsRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.support.embedded import SETTINGS, fetch, finish, health_is, serving

SECRET = "a-secret-of-some-length"


def header(who):
    return {"authorization": f"Bearer token-for-tests-{who}"}


@pytest.fixture
async def server(tmp_path, tokens):
    async with serving(tmp_path / "store.db", tokens=tokens) as server:
        yield server


async def code_of(call):
    with suppress(grpc.RpcError):
        async for _ in call:
            pass
    return (await call.code()).name


async def refused_methods(server, headers, code, name="any"):
    """The methods of the service that answer with this code."""
    refused = set()
    async with grpc.aio.insecure_channel(server.address) as channel:
        for method in SERVICE.methods:
            request = GetMessageClass(method.input_type)(**({"name": name} if has_name(method) else {}))
            send = channel.unary_stream(f"/{SERVICE.full_name}/{method.name}")
            call = send(request.SerializeToString(), metadata=tuple(headers.items()), timeout=60)
            if await code_of(call) == code:
                refused.add(method.name)
    return refused


def has_name(method):
    return "name" in method.input_type.fields_by_name


@pytest.mark.parametrize("headers", [{}, header("nobody"), {"authorization": "token-for-tests-admin"}])
async def test_without_a_known_token_only_health_answers(server, headers):
    assert await refused_methods(server, headers, "UNAUTHENTICATED") == set(SERVICE.methods_by_name)
    assert [(await fetch(server, path, headers=headers))[0] for path in ("/metrics", "/", "/healthz/")] == [401] * 3
    assert await health_is(server, True)
    counted = 'grpc_code="Unauthenticated",grpc_method="Next",grpc_service="stoprule.v1.ExperimentService"'
    assert f'{counted},grpc_type="unary"}} 1.0' in (await fetch(server, "/metrics", headers=header("read")))[1]


async def test_each_scope_allows_its_own_calls(server):
    reads = {"GetExperiment", "ListChanges", "ListExperiments", "Watch", "ExportExperiment"}
    pulls = {"Next", "NextBatch", "Report", "ReportBatch", "JoinCalls", "ResolvePulls", "ReportAggregate"}
    reports = pulls | {"GetExperiment", "LeaseWeights", "ExposeUnits", "AliasUnits"}
    everything = set(SERVICE.methods_by_name)
    # These requests name no unit, so a visitor may make none of them.
    for who, allowed in {"read": reads, "report": reports, "visit": set(), "admin": everything}.items():
        assert everything - await refused_methods(server, header(who), "PERMISSION_DENIED") == allowed


async def test_a_method_that_the_table_lacks_stops_the_server_from_starting(tmp_path, monkeypatch):
    monkeypatch.delitem(METHODS, "RetireArm")
    with pytest.raises(KeyError, match="RetireArm"):
        async with serving(tmp_path / "store.db"):
            pass


async def test_a_prefix_allows_no_call_without_a_name_but_lists_and_watches(server):
    async with grpc.aio.insecure_channel(server.address) as channel:
        send = channel.unary_stream(f"/{SERVICE.full_name}/ExportExperiment")
        assert await code_of(send(b"", metadata=[*header("shop").items()], timeout=60)) == "PERMISSION_DENIED"


async def test_a_prefix_shuts_out_every_call_on_another_experiment(server):
    named = {method.name for method in SERVICE.methods if has_name(method)}
    assert await refused_methods(server, header("shop"), "PERMISSION_DENIED", "blog/shop_é/") == named
    assert await refused_methods(server, header("shop"), "PERMISSION_DENIED", "shop_é/cart") == set()


async def test_a_prefix_holds_for_each_of_the_joined_calls(server):
    async def join(*names):
        request = JoinCallsRequest(groups=[{"name": name, "next_count": 1} for name in names])
        return (await ExperimentServiceStub(channel).JoinCalls(request, metadata=[*header("shop").items()]).code()).name

    async with grpc.aio.insecure_channel(server.address) as channel:
        assert await join("shop_é/cart", "blog") == "PERMISSION_DENIED"
        assert await join("shop_é/cart", "shop_é/menu") == "OK"


async def test_lists_and_watches_show_only_the_prefix(db, tokens, monkeypatch):
    monkeypatch.setattr(listings, "USUAL_PAGE", 1)
    names = ["blog/a", "shop_é/a", "SHOP_é/b", "shop-é/c", "shop_é/d"]
    async with (
        serving(db, tokens=tokens) as server,
        AsyncClient(server.address, token="token-for-tests-admin") as admin,
        AsyncClient(server.address, token="token-for-tests-shop") as shop,
        aclosing(shop.watch()) as results,
    ):
        for name in names:
            await finish(await admin.create(name, **SETTINGS))
        assert [status.name async for status in shop.list()] == ["shop_é/a", "shop_é/d"]
        assert [(await anext(results)).name for _ in range(2)] == ["shop_é/a", "shop_é/d"]
        assert [status.name async for status in admin.list()] == names


async def test_the_sdk_raises_at_once_and_never_repeats_a_token(server):
    for token in (None, SECRET):
        async with AsyncClient(server.address, token=token) as client:
            with pytest.raises(UnauthenticatedError, match="token") as caught:
                await client.experiment("any")
        assert SECRET not in str(caught.value)
    async with AsyncClient(server.address, token="token-for-tests-read") as client:
        with pytest.raises(PermissionDeniedError, match="scope admin"):
            await client.create("any", **SETTINGS)
    with pytest.raises(InvalidArgumentError, match=r"token: .*line break") as caught:
        AsyncClient(server.address, token=f"{SECRET}\n")
    assert SECRET not in str(caught.value)


async def test_reflection_needs_a_token_of_any_scope(server):
    async with grpc.aio.insecure_channel(server.address) as channel:
        ask = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
        for headers, code in (({}, "UNAUTHENTICATED"), (header("report"), "OK")):
            call = ask(iter([reflection_pb2.ServerReflectionRequest(list_services="")]), metadata=[*headers.items()])
            assert await code_of(call) == code


async def test_a_browser_logs_in_with_the_token_as_its_password(server):
    async def status(login):
        return (await fetch(server, "/metrics", headers={"Authorization": f"Basic {login}"}))[0]

    assert (await fetch(server, "/metrics"))[2]["WWW-Authenticate"].startswith("Basic realm=")
    logins = [b"me:token-for-tests-read", b":token-for-tests-admin", b"me:token-for-tests-report", b"me:no", b"\xff"]
    assert [await status(base64.b64encode(login).decode()) for login in logins] == [200, 200, 403, 401, 401]
    assert await status("not base64 é") == 401


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "one or more"),
        ("SECRET read", r"not valid TOML \(at line 1"),
        ("[SECRET]\n[SECRET]\n", "not valid TOML"),
        ('SECRET = "read"', "one or more"),
        ('[[tokens]]\nSECRET = ["read"]', "entry 1 .* must have the keys"),
        ('[[tokens]]\ntoken = "SECRET"\nscopes = ["read"]\nprefixes = "a"', "no other but name and prefix"),
        ('[[tokens]]\ntoken = "SECRET "\nscopes = ["read"]', "no spaces"),
        ('[[tokens]]\ntoken = "short"\nscopes = ["read"]', "16 to"),
        ('[[tokens]]\ntoken = "SECRET"\nscopes = ["SECRET"]', "needs scopes"),
        ('[[tokens]]\ntoken = "SECRET"\nscopes = "read"', "needs scopes"),
        ('[[tokens]]\ntoken = "SECRET"\nscopes = ["read"]\nprefix = ""', "needs a prefix"),
        ('[[tokens]]\ntoken = "SECRET"\nscopes = ["read"]\n' * 2, "entry 2 .* repeats"),
    ],
)
def test_a_bad_token_file_is_refused_without_quoting_it(tmp_path, text, complaint):
    (tmp_path / "tokens").write_text(text.replace("SECRET", SECRET))
    with pytest.raises(InvalidArgumentError, match=complaint) as caught:
        Tokens(tmp_path / "tokens")
    assert SECRET not in str(caught.value)


def test_a_token_file_saved_on_windows_means_the_same(tokens):
    tokens.write_text(tokens.read_text("utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert Tokens(tokens).grant("token-for-tests-shop") == Grant(frozenset({Scope.ADMIN}), "shop_é/")


async def test_a_reader_sees_no_units_id(server):
    async with (
        AsyncClient(server.address, token="token-for-tests-admin") as admin,
        AsyncClient(server.address, token="token-for-tests-read") as reader,
    ):
        own = await admin.create("x", **SETTINGS, overrides={"private-qa": "a"})
        await own.next("private-ann")
        await own.alias("private-ann", "private-bob")
        experiment = await reader.experiment("x")
        seen = [await experiment.status(), await experiment.export(), *[status async for status in reader.list()]]
        seen += [await fetch(server, path, headers=header("read")) for path in ("/", "/metrics", "/experiment?name=x")]
        assert (seen[0].overridden, (await own.status()).overrides) == (1, {"private-qa": "a"})
        assert "private-" not in repr([getattr(each, "__dict__", each) for each in seen])
