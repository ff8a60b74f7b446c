"""Sending each delivery to its receiver, at least once. No transaction is open while a receiver is waited for."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from urllib.parse import urlencode

import aiohttp
import msgspec
import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge
from yarl import URL

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.server.config import Config
from stoprule.server.machine.events import Event, Finished, Warned
from stoprule.server.runtime.notices import PATIENCE
from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import outbox_rows
from stoprule.server.store.outbox_rows import Delivery
from stoprule.server.webhooks.receivers import Receiver, Signer, receivers_of, web_address
from stoprule.wire.transport.channel import is_loopback

POLL_SECONDS = 1.0
"""How soon another replica's deliveries are found. It is also the rest after a failure."""
TIMEOUT_SECONDS, CLAIM_SECONDS = 10.0, 15
"""A delivery whose sender dies is taken up again when its claim ends."""
LONGEST_BACKOFF_SECONDS = 600
_REGISTER_SECONDS = 3_600
_LANE = "\0webhooks"
_OUTCOMES = ("delivered", "failed", "dropped")
log = structlog.get_logger()


class Sender:
    def __init__(self, config: Config) -> None:
        """It checks the configuration, and starts nothing."""
        self._alarms = {receiver: asyncio.Event() for receiver in receivers_of(config.webhooks)}
        if self._alarms:
            self._signer = Signer(config.webhook_secret)
        if config.page_url is not None and not web_address(config.page_url):
            raise InvalidArgumentError("page-url", "must be a URL that starts with https:// or http://")
        self._config = config

    def notice(self, event: Event) -> None:
        if isinstance(event, Finished | Warned):
            for alarm in self._alarms.values():
                alarm.set()

    def attach(self, writer: Writer, registry: CollectorRegistry) -> None:
        self._writer, by = writer, ["receiver"]
        self._attempts = Counter(
            "stoprule_webhook_attempts_total", "Attempts to deliver, by outcome.", [*by, "outcome"], registry=registry
        )
        self._pending = Gauge("stoprule_webhook_pending", "Webhooks that await delivery.", by, registry=registry)
        self._age = Gauge("stoprule_webhook_oldest_seconds", "How long the oldest has waited.", by, registry=registry)
        for receiver in self._alarms:
            for outcome in _OUTCOMES:
                self._attempts.labels(receiver.name, outcome)

    def link_to(self, http_port: int) -> None:
        own = f"{'https' if self._config.tls else 'http'}://{self._config.own_host}:{http_port}"
        self._page = URL(self._config.page_url or own) / "experiment"

    @asynccontextmanager
    async def delivering(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self._serve(receiver)) for receiver in self._alarms]
        tasks += [asyncio.create_task(self._stay_registered())] if tasks else []
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def register(self, repository: Repository, now: int) -> None:
        """It must be durable before any call is served, so that no result goes unwritten."""
        outbox_rows.register(repository.database, [receiver.key for receiver in self._alarms], now, now - PATIENCE)

    async def _stay_registered(self) -> None:
        while True:
            await asyncio.sleep(_REGISTER_SECONDS)
            with suppress(StopruleError):  # The writer has logged it.
                await self._writer.run(_LANE, self.register)

    async def _serve(self, receiver: Receiver) -> None:
        alarm, proxied = self._alarms[receiver], not is_loopback(receiver.url.host or "")
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), trust_env=proxied) as session:
            while True:
                alarm.clear()
                try:
                    if not (delivery := await self._claim(receiver)):
                        with suppress(TimeoutError):
                            async with asyncio.timeout(POLL_SECONDS):
                                await alarm.wait()
                    elif not await self._deliver(session, receiver, delivery):
                        await asyncio.sleep(POLL_SECONDS)
                except StopruleError:  # The writer has logged it, and any claim lapses.
                    await asyncio.sleep(POLL_SECONDS)

    async def _claim(self, receiver: Receiver) -> Delivery | None:
        """While nothing is due it only reads, so it takes no turn from the calls."""

        def look(repository: Repository, now: int) -> tuple[int, int, bool]:
            count, oldest, due = outbox_rows.backlog(repository.database, receiver.key)
            return count, max(0, now - (oldest or now)), due is not None and due <= now

        def claim(repository: Repository, now: int) -> Delivery | None:
            return outbox_rows.claim(repository.database, receiver.key, now, now + CLAIM_SECONDS * 10**9)

        count, age, is_due = await self._writer.read(_LANE, look)
        self._pending.labels(receiver.name).set(count)
        self._age.labels(receiver.name).set(age / 1e9)
        return await self._writer.run(_LANE, claim) if is_due else None

    async def _deliver(self, session: aiohttp.ClientSession, receiver: Receiver, delivery: Delivery) -> bool:
        problem, asked = await self._send(session, receiver, delivery)
        doubling = 2 ** min(delivery.attempts - 1, 20) * random.uniform(0.8, 1.2)
        backoff = min(LONGEST_BACKOFF_SECONDS, max(asked, doubling))
        outcome = await self._writer.run(_LANE, partial(_settle, delivery, backoff if problem else None))
        self._attempts.labels(receiver.name, outcome).inc()
        fields = {"receiver": receiver.name, "id": delivery.message, "attempt": delivery.attempts}
        if problem:
            (log.error if outcome == "dropped" else log.warning)(f"webhook {outcome}", **fields, problem=problem)
        else:
            log.info("webhook delivered", **fields)
        return not problem

    async def _send(self, session: aiohttp.ClientSession, receiver: Receiver, delivery: Delivery) -> tuple[str, int]:
        """What went wrong, if anything, and the seconds that the receiver asks to be left alone."""
        try:
            body = self._addressed(delivery.body)
            headers = self._signer.headers(delivery.message, body) | {"content-type": "application/json"}
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                session.post(receiver.url, data=body, headers=headers, allow_redirects=False) as reply,
            ):
                asked = reply.headers.get("retry-after", "")[:9]
                problem = "" if reply.status // 100 == 2 else f"HTTP {reply.status}"
                return problem, int(asked) if asked.isdecimal() else 0
        except Exception as error:  # Only its kind is told, as its text may quote the URL.
            return type(error).__name__, 0

    def _addressed(self, stored: bytes) -> bytes:
        """The replica that wrote it may have had no webhooks, and so no page's address to give."""
        body = msgspec.json.decode(stored)
        body["data"]["url"] = url = f"{self._page}?{urlencode({'name': body['data']['name']})}"
        body["text"] += f"\n{url}"
        return msgspec.json.encode(body)


def _settle(delivery: Delivery, backoff: float | None, repository: Repository, now: int) -> str:
    if backoff is not None and now < delivery.created + PATIENCE:
        outbox_rows.postpone(repository.database, delivery, now + round(backoff * 1e9))
        return "failed"
    outbox_rows.remove(repository.database, delivery)
    return "delivered" if backoff is None else "dropped"
