"""Seeded arbitrary bodies, headers and addresses, on every route. None is a crash, and a refusal changes nothing."""

import asyncio
import gzip
import json
import random
import sqlite3
from collections import Counter
from urllib.parse import quote

import pytest
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass

from stoprule.server.api.planner_service import PLANNER
from stoprule.server.app import SERVICE
from stoprule.server.logs import _quotes_no_request
from stoprule.server.store import schema
from tests.server.http.calling import SHOP, post
from tests.support.embedded import serving, soon
from tests.support.mutations import mutated

VALUES = [None, True, 0, -1, 2, 0.5, 1e308, 10**400, "", "a", "one", "NaN", "1s", "\0", "\ud800", "x" * 300, [], {}]
SPLINTERS = [b"[" * 50, b'{"a":' * 50, b"9" * 5_000, b"1e999", b"NaN", b'"', b"\\", b"\\ud800", b"\xff", b"\0", b","]
ODD = [b"", b"-1", b"9" * 5_000, b"\xff\xfe", b"\xc3\xa9", b"[", b'a b\t;=,"', b"%ff", b"*", b"x:y:z", b"\xd9\xa3"]
HEADERS = {
    "Host": [b"localhost", b"other.example", b"[::1", b"localhost:99999999"],
    "Authorization": [b"Bearer token-for-tests-visit", b"Bearer token-for-tests-read", b"Basic /w==", b"Basic ="],
    "Content-Type": [b"application/proto", b"application/json; charset=x", b"multipart/form-data", b"/;;="],
    "Content-Encoding": [b"gzip", b"br", b"deflate", b"zstd", b"gzip, gzip"],
    "Transfer-Encoding": [b"chunked", b"gzip"],
    "Origin": [SHOP.encode(), b"null"],
    "Access-Control-Request-Headers": [b"authorization"],
    "Connect-Protocol-Version": [b"1", b"2"],
    "Connect-Timeout-Ms": [b"60000"],
    "Accept": [b"text/html"],
    "Accept-Encoding": [b"gzip, br"],
    "Sec-Fetch-Mode": [b"navigate"],
    "Cookie": [b"a=b; =; \\"],
    "Range": [b"bytes=9-1", b"bytes=-0", b"bytes=0-"],
    "If-None-Match": [b'W/"x'],
    "If-Modified-Since": [b"Sun, 99 Nov 9999 99:99:99 GMT"],
    "Expect": [b"nothing"],
    "Upgrade": [b"websocket"],
}
METHODS = {
    f"/{service.full_name}/{method.name}": method for service in (SERVICE, PLANNER) for method in service.methods
}
FLAGS = ["/ofrep/v1/evaluate/flags", "/ofrep/v1/evaluate/flags/one"]
PAGES = ["/", "/experiment", "/metrics", "/healthz", "/static/page.css", "/absent"]


def arbitrary_value(rng, field=None, depth=0):
    """Often with the shape that the field wants, so that the parser gets far."""
    if field and field.message_type and depth < 4 and rng.random() < 0.8:
        fields = rng.choices(field.message_type.fields, k=2) if field.message_type.fields else []
        value = {inner.json_name: arbitrary_value(rng, inner, depth + 1) for inner in fields}
    else:
        value = rng.choice(VALUES)
    return [value] if rng.random() < (0.8 if field and field.is_repeated else 0.05) else value


def arbitrary_body(rng, path, headers):
    if method := METHODS.get(path):
        fields = method.input_type.fields
        request = {"name": "one"} if "name" in method.input_type.fields_by_name else {}
        request |= {field.json_name: arbitrary_value(rng, field) for field in rng.choices(fields, k=rng.randint(0, 2))}
    else:
        request = {"context": {"targetingKey": rng.choice(VALUES), "covariate": arbitrary_value(rng)}}
    body = json.dumps(request).encode()
    if method and headers.get("Content-Type") == b"application/proto":
        named = {"name": "one"} if "name" in request else {}
        body = json_format.ParseDict(named, GetMessageClass(method.input_type)()).SerializeToString()
    if headers.get("Content-Encoding") == b"gzip":
        body = gzip.compress(body, mtime=0)
    return mutated(rng, body, SPLINTERS) if rng.random() < 0.4 else body


def arbitrary_request(rng, path):
    headers = {
        "Host": b"localhost",
        "Authorization": b"Bearer token-for-tests-admin",
        "Content-Type": b"application/json",
    }
    for name in rng.sample(sorted(HEADERS), rng.choice([0, 0, 1, 2, 4])):
        headers[name] = rng.choice(rng.choice([HEADERS[name], ODD]))
    verb = rng.choice(["GET" if path in PAGES else "POST"] * 12 + ["GET", "POST", "HEAD", "OPTIONS", "DELETE"])
    body = arbitrary_body(rng, path, headers)
    if headers.get("Transfer-Encoding") == b"chunked":
        body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body) if body else b"0\r\n\r\n"
    else:
        headers["Content-Length"] = b"%d" % len(body)
    if path in PAGES:
        keys = rng.sample(["name", "q", "label", "state", "page", "arm", "login"], 2)
        path += "?name=one" if rng.random() < 0.5 else "?"
        path += "".join(f"&{key}={quote(rng.choice([*ODD, b'1', b'a=b', bytes(1)]))}" for key in keys)
    elif rng.random() < 0.1:
        path += quote(rng.choice(ODD))
    lines = [f"{verb} {path} HTTP/1.1".encode(), *(name.encode() + b": " + value for name, value in headers.items())]
    return b"\r\n".join([*lines, b"", body])


async def send(server, request):
    reader, writer = await asyncio.open_connection(*server.http_address.split(":"))
    writer.write(request)
    line = await reader.readline()
    writer.close()
    return int(line.split()[1])


@pytest.mark.parametrize("has_tokens", [False, True])
async def test_no_request_is_a_crash_and_no_refusal_changes_anything(tmp_path, tokens, has_tokens, request, caplog):
    def select(sql):
        return store.execute(sql).fetchall()

    def stored():
        return [select(f"SELECT * FROM {table}") for table in (*schema.SMALL_TABLES, *schema.LARGE_TABLES)]

    rng, db, statuses = random.Random(has_tokens), str(tmp_path / "store.db"), Counter()
    settings = json.dumps({"arms": ["a", "b"], "goal": {"bestArm": {}}, "reward": {"binary": {}}})
    create = b'{"name": "one", "existOk": true, "settings": %b}' % settings.encode()
    async with serving(db, http_api=True, http_origins=(SHOP,), tokens=tokens if has_tokens else None) as server:
        request.addfinalizer((store := sqlite3.connect(db)).close)
        for path in [*METHODS, *FLAGS * 4, *PAGES * 2] * request.config.getoption("--sequences"):
            if select("SELECT state FROM experiments WHERE name = 'one'") != [("running",)]:
                await post(server, "DeleteExperiment", {"name": "one"})
                assert (await post(server, "CreateExperiment", create)).status == 200
            before = None
            for _ in range(5):
                await soon(lambda: not select("SELECT 1 FROM trash"))
                before = before or stored()
                statuses[status := await send(server, sent := arbitrary_request(rng, path))] += 1
                assert status < 500 or status == 501, sent
                if status >= 400:
                    assert stored() == before, sent
                else:
                    before = None
    assert statuses.keys() >= {200, 400, 403, 404, 405, 415, 501}
    assert not [record for record in caplog.records if record.exc_info and _quotes_no_request(record)]
