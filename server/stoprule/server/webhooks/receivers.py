"""Where webhooks go, and what signs them. No error or repr here shows a secret, or more of a URL than its host."""

import base64
import hashlib
import string
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import quote, urlsplit

from standardwebhooks import Webhook
from yarl import URL

from stoprule.policies.core.errors import InvalidArgumentError

_SHORTEST_KEY = 16


class Receiver:
    def __init__(self, url: str, place: int) -> None:
        if not (parsed := web_address(url)):
            raise InvalidArgumentError("webhook", f"number {place} is not a URL that starts with https:// or http://")
        # A receiver may compare its address byte for byte, so only what a request cannot carry is escaped.
        given = urlsplit(url)
        target = quote(f"{given.path}?{given.query}" if given.query else given.path, safe=string.punctuation)
        self.url = URL(f"{parsed.scheme}://{parsed.raw_authority}{target}", encoded=True)
        self.key = hashlib.sha256(url.encode()).hexdigest()[:32]
        self.name = f"{parsed.host}#{self.key[:6]}"
        """For logs and metrics. The hash tells apart the receivers on one host."""


class Signer:
    def __init__(self, secrets: str) -> None:
        """Several secrets, with spaces between them, each sign: that lets a receiver move from one to the next."""
        self._signers = [Webhook(_key(secret)) for secret in secrets.split() or [""]]

    def headers(self, message: str, body: bytes) -> dict[str, str]:
        now = datetime.now(UTC)
        return {
            "webhook-id": message,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signer.sign(message, now, body.decode()) for signer in self._signers),
        }


def receivers_of(urls: Sequence[str]) -> list[Receiver]:
    return list({url: Receiver(url, place) for place, url in enumerate(urls, 1)}.values())


def web_address(text: str) -> URL | None:
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.port and text.isprintable() and " " not in text:
            return url
    return None


def _key(secret: str) -> bytes:
    text = secret.removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if len(key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True)) >= _SHORTEST_KEY:
            return key
    raise InvalidArgumentError(
        "STOPRULE_WEBHOOK_SECRET",
        f"must hold at least {_SHORTEST_KEY} bytes in base64 to sign webhooks, as from:"
        " echo whsec_$(openssl rand -base64 32)",
    )
