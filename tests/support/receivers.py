"""A receiver of webhooks, on loopback."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web

SECRET = "whsec_dGhlIHNlY3JldCBvZiB0aGUgdGVzdHMgYWxvbmU="
HANG = 0


@asynccontextmanager
async def receiving(*statuses, then=200):
    """It answers with these statuses in turn, and then always with its `then`. For HANG it gives no answer."""
    script, closing = list(statuses), asyncio.Event()
    receiver = SimpleNamespace(posts=[], then=then)

    async def take(request):
        raw, status = await request.read(), script.pop(0) if script else receiver.then
        headers = dict(request.headers)
        receiver.posts.append(SimpleNamespace(raw=raw, body=json.loads(raw), headers=headers, id=headers["webhook-id"]))
        receiver.posts[-1].target = request.raw_path
        if status == HANG:
            await closing.wait()
        asked = {429: {"retry-after": "300"}, 307: {"location": "/elsewhere"}}
        return web.Response(status=status or 500, headers=asked.get(status))

    app = web.Application()
    app.router.add_post("/{path:.*}", take)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        receiver.url = f"http://me:private-word@127.0.0.1:{runner.addresses[0][1]}/private-path?key=private-query"
        receiver.config = {"webhooks": (receiver.url,), "webhook_secret": SECRET}
        yield receiver
    finally:
        closing.set()
        await runner.cleanup()
