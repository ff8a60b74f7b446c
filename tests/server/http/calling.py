"""Calls over HTTP."""

import json
from typing import Any, NamedTuple

import aiohttp

SERVICE = "/stoprule.v1.ExperimentService/"
SHOP = "https://shop.example"


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


async def post(server, path, body, who="admin", headers=None, *, method="POST", scheme="http", **options):
    """A `path` with no slash is a method's name. A `body` that is not bytes is sent as JSON."""
    token = {"Authorization": f"Bearer token-for-tests-{who}"} if who else {}
    headers = {"Content-Type": "application/json"} | token | (headers or {})
    url = f"{scheme}://{server.http_address}{path if '/' in path else SERVICE + path}"
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    async def chunks():
        yield data

    sent = chunks() if options.pop("chunked", False) else data
    async with aiohttp.ClientSession() as web, web.request(method, url, data=sent, headers=headers, **options) as reply:
        content = await reply.read()
        is_json = content and reply.content_type == "application/json"
        return Reply(reply.status, json.loads(content) if is_json else content, reply.headers)
