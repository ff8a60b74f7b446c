"""Sending each delivery to its receiver, at least once. No transaction is open while a receiver is waited for.

Each replica stores deliveries for every receiver that any replica has named in the last week, and sends only to its
own. What waits for a URL that is changed is not sent to the new one. Redirects are not followed.
"""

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
from stoprule.server.machine.events import Certified, Event, Finished, Warned
from stoprule.server.runtime.notices import PATIENCE
from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import outbox_rows
from stoprule.server.store.outbox_rows import Delivery
from stoprule.server.webhooks.answers import DISABLED, Answer
from stoprule.server.webhooks.receivers import Receiver, Signer, receivers_of, web_address
from stoprule.wire.transport.channel import is_loopback

POLL_SECONDS = 1.0
"""How soon another replica's deliveries are found. It is also the rest after a failure."""
TIMEOUT_SECONDS, CLAIM_SECONDS = 15.0, 20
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
        if isinstance(event, Certified | Finished | Warned):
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
        self._renew(repository, now)
        outbox_rows.enable(repository.database, [receiver.key for receiver in self._alarms])

    def _renew(self, repository: Repository, now: int) -> None:
        outbox_rows.register(repository.database, [receiver.key for receiver in self._alarms], now, now - PATIENCE)

    async def _stay_registered(self) -> None:
        while True:
            await asyncio.sleep(_REGISTER_SECONDS)
            with suppress(StopruleError):  # The writer has logged it.
                await self._writer.run(_LANE, self._renew)

    async def _serve(self, receiver: Receiver) -> None:
        alarm, proxied = self._alarms[receiver], not is_loopback(receiver.url.host or "")
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), trust_env=proxied) as session:
            while True:
                alarm.clear()
                try:
                    delivery, is_gone = await self._claim(receiver)
                    if not delivery:
                        with suppress(TimeoutError):
                            async with asyncio.timeout(POLL_SECONDS):
                                await alarm.wait()
                        continue
                    answer = DISABLED if is_gone else await self._send(session, receiver, delivery)
                    if await self._conclude(receiver, delivery, answer) == "failed":
                        await asyncio.sleep(POLL_SECONDS)
                except StopruleError:  # The writer has logged it, and any claim lapses.
                    await asyncio.sleep(POLL_SECONDS)

    async def _claim(self, receiver: Receiver) -> tuple[Delivery | None, bool]:
        """The next delivery, and whether its receiver is gone. While nothing is due it takes no turn from the calls."""

        def look(repository: Repository, now: int) -> tuple[int, int, bool, bool]:
            count, oldest, due = outbox_rows.backlog(repository.database, receiver.key)
            is_gone, quiet_until = outbox_rows.wishes(repository.database, receiver.key)
            return count, max(0, now - (oldest or now)), due is not None and max(due, quiet_until) <= now, is_gone

        def claim(repository: Repository, now: int) -> Delivery | None:
            return outbox_rows.claim(repository.database, receiver.key, now, now + CLAIM_SECONDS * 10**9)

        count, age, is_due, is_gone = await self._writer.read(_LANE, look)
        self._pending.labels(receiver.name).set(count)
        self._age.labels(receiver.name).set(age / 1e9)
        return await self._writer.run(_LANE, claim) if is_due else None, is_gone

    async def _conclude(self, receiver: Receiver, delivery: Delivery, answer: Answer) -> str:
        outcome = await self._writer.run(_LANE, partial(_settle, delivery, answer))
        self._attempts.labels(receiver.name, outcome).inc()
        fields = {"receiver": receiver.name, "id": delivery.message, "attempt": delivery.attempts}
        if answer.problem:
            (log.error if outcome == "dropped" else log.warning)(f"webhook {outcome}", **fields, problem=answer.problem)
        else:
            log.info("webhook delivered", **fields)
        return outcome

    async def _send(self, session: aiohttp.ClientSession, receiver: Receiver, delivery: Delivery) -> Answer:
        try:
            body = self._addressed(delivery.body)
            headers = self._signer.headers(delivery.message, body) | {"content-type": "application/json"}
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                session.post(receiver.url, data=body, headers=headers, allow_redirects=False) as reply,
            ):
                return Answer.of(reply.status, reply.headers.get("retry-after", ""))
        except Exception as error:  # Only its kind is told, as its text may quote the URL.
            return Answer(type(error).__name__)

    def _addressed(self, stored: bytes) -> bytes:
        """The replica that wrote it may have had no webhooks, and so no page's address to give."""
        body = msgspec.json.decode(stored)
        body["data"]["url"] = url = f"{self._page}?{urlencode({'name': body['data']['name']})}"
        body["text"] += f"\n{url}"
        return msgspec.json.encode(body)


def _settle(delivery: Delivery, answer: Answer, repository: Repository, now: int) -> str:
    database, doubling = repository.database, 2 ** min(delivery.attempts - 1, 20) * random.uniform(0.8, 1.2)
    due = now + round(max(answer.retry_after, min(doubling, LONGEST_BACKOFF_SECONDS)) * 1e9)
    if answer.is_gone:
        outbox_rows.disable(database, delivery.receiver)
    elif answer.throttles:
        outbox_rows.throttle(database, delivery.receiver, due)
    if answer.problem and not (answer.is_gone or answer is DISABLED) and now < delivery.created + PATIENCE:
        outbox_rows.postpone(database, delivery, due)
        return "failed"
    outbox_rows.remove(database, delivery)
    return "dropped" if answer.problem else "delivered"
