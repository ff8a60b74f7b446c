"""Requests that are too large or too deep, sent to a real server whose memory is capped."""

import asyncio
import gzip
import sys

import grpc
import pytest

from stoprule.server.http import bodies
from stoprule.wire.transport.channel import HEALTH_CHECK
from tests.server.http.calling import SERVICE, post
from tests.support.embedded import SETTINGS, serving
from tests.support.servers import ServerProcess

MIB = 2**20
FLAG = "/ofrep/v1/evaluate/flags/one"
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def capped(tmp_path, tokens):
    if sys.platform != "linux":
        pytest.skip("only Linux can limit the memory of another process")
    with ServerProcess(tmp_path, "--http-api", "--tokens", tokens) as server:
        before = server.megabytes("VmHWM")
        server.cap_memory(200)
        server.growth = lambda: server.megabytes("VmHWM") - before
        yield server


async def test_a_small_body_that_inflates_to_a_gigabyte_is_not_inflated(capped):
    bomb = gzip.compress(b" " * MIB) * 1_000
    # A post to a page is taken for the form that signs in, which cannot be this large.
    strangers = {"/healthz": 405, "/": 400, "/metrics": 401, "/absent": 401, "ReportBatch": 401, FLAG: 401}
    assert {path: (await post(capped, path, bomb, None, GZIP)).status for path in strangers} == strangers
    assert (await post(capped, "ReportBatch", bomb, "read", GZIP)).status == 403
    with pytest.raises(grpc.RpcError) as caught:
        capped.channel.unary_unary(HEALTH_CHECK)(bytes(60 * MIB), compression=grpc.Compression.Gzip, timeout=60)
    assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED
    assert capped.growth() < 20
    for path, who, limit in (("ReportBatch", "report", "64 MiB"), ("ReportBatch", "visit", "2 MiB")):
        reply = await post(capped, path, bomb, who, GZIP)
        assert (reply.status, limit in reply.body["message"]) == (429, True)
    assert capped.growth() < 100


async def test_json_is_refused_by_its_size_and_shape_before_it_is_parsed(capped):
    nested = b'{"context": {"a": [' + (b"[" * 400 + b"]" * 400 + b",") * (63 * MIB // 801) + b"0]}}"
    empty_lists = b'{"units": [' + b"[[[[[[]]]]]]," * (4 * MIB) + b"0]}"
    refusals = [
        (FLAG, nested, False, "256 KiB"),
        (FLAG, nested, True, "32 levels"),
        ("Next", nested, False, "256 KiB"),
        ("Next", b"{" + b" " * MIB + b"}", True, "256 KiB"),
        ("ReportBatch", nested, False, "32 levels"),
        ("ReportBatch", empty_lists, False, "1,000,000 values"),
    ]
    for path, body, chunked, limit in refusals:
        reply = await post(capped, path, body, chunked=chunked)
        assert (reply.status in (400, 429), limit in str(reply.body)) == (True, True)
    assert capped.growth() < 30


def test_a_malformed_health_check_is_no_crash(server):
    for body in (b"\xff", b"\n\x80\x10" + b"x" * 2_048):
        with pytest.raises(grpc.RpcError) as caught:
            server.channel.unary_unary(HEALTH_CHECK)(body, timeout=60)
        assert caught.value.code() == grpc.StatusCode.NOT_FOUND
    assert not server.crashes()


async def test_marks_in_text_are_not_counted_and_gzip_must_be_whole(api):
    await api.admin.create("one", **SETTINGS)
    units = [f'{number}\\"' + "[{," * 80 for number in range(5_000)]
    assert (await post(api, "NextBatch", {"name": "one", "units": units})).body["units"] == units
    members = gzip.compress(b'{"name": ') + gzip.compress(b'"one"}')
    assert [(await post(api, "Next", body, headers=GZIP)).status for body in (members, members[:-4])] == [200, 400]


async def test_a_body_that_never_comes_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(bodies, "READ_SECONDS", 0.05)
    async with serving(tmp_path / "store.db", http_api=True) as server:
        reader, writer = await asyncio.open_connection(*server.http_address.split(":"))
        head = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 9"
        writer.write(f"POST {SERVICE}Next HTTP/1.1\r\n{head}\r\n\r\n{{".encode())
        assert b" 504 " in await reader.readline()
        writer.write(b" " * 8)
        writer.close()
