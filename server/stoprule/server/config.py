"""How a server is to run."""

import re
import socket
from dataclasses import dataclass, field
from pathlib import Path

from stoprule.policies.core.errors import InvalidArgumentError, check_integer, check_number
from stoprule.wire.transport.channel import is_loopback
from stoprule.wire.transport.tls import Tls


@dataclass(frozen=True, kw_only=True)
class Config:
    db: str = field(default="stoprule.db", repr=False)
    listen: str = "127.0.0.1:50051"
    http: str = "127.0.0.1:9464"
    http_api: bool = False
    http_origins: tuple[str, ...] = ()
    """Web pages from these origins may call the HTTP API."""
    http_hosts: tuple[str, ...] = ()
    """Further names that the HTTP port answers under, if it has no tokens."""
    webhooks: tuple[str, ...] = field(default=(), repr=False)
    webhook_secret: str = field(default="", repr=False)
    page_url: str | None = None
    """Where people reach the HTTP port, for the links in webhooks."""
    tokens: Path | None = None
    tls: Tls | None = None
    """With a `ca`, callers need a certificate from it."""
    allow_anonymous: bool = False
    max_calls: int = 2_000
    max_watchers: int = 10_000
    max_series: int = 10_000
    """The most series of experiments and arms in one scrape."""
    hold_expiry: float = 0
    """Seconds from the start in which nothing expires, so that rewards held up by an outage can still arrive."""

    def __post_init__(self) -> None:
        check_integer("max-calls", self.max_calls, at_least=1)
        check_integer("max-watchers", self.max_watchers, at_least=0)
        check_integer("max-series", self.max_series, at_least=0)
        check_number("hold-expiry", self.hold_expiry, at_least=0)
        if self.hold_expiry > 10**9:
            raise InvalidArgumentError("hold-expiry", f"must be at most {10**9:,} seconds")
        if self.origins and not self.http_api:
            raise InvalidArgumentError("http-origin", "needs --http-api")
        for host in self.http_hosts:
            if not re.fullmatch(r"[\w.-]+(:\d+)?", host, re.ASCII):
                raise InvalidArgumentError(
                    "http-host", f"must be a name like stoprule.internal, with no *, not {host!r}"
                )
        if self.tls and not self.tls.cert:
            raise InvalidArgumentError("tls", "a server needs a certificate and its key")
        if (exposed := self.exposed) and not (self.tokens or self.wants_certificates or self.allow_anonymous):
            raise InvalidArgumentError(
                exposed[0],
                f"anyone who reaches {getattr(self, exposed[0])} could use it; "
                "give --tokens or --tls-client-ca, or accept that with --allow-anonymous",
            )

    @property
    def wants_certificates(self) -> bool:
        return bool(self.tls and self.tls.ca)

    @property
    def origins(self) -> list[str]:
        """As a browser writes them."""
        return list(map(_origin, self.http_origins))

    @property
    def own_host(self) -> str:
        """That of the HTTP port, as a URL has it. On every interface, it is this machine's name."""
        host = host_and_port("http", self.http)[0].strip("[]")
        if host in ("0.0.0.0", "::"):
            return socket.gethostname()
        return f"[{host}]" if ":" in host else host

    @property
    def exposed(self) -> list[str]:
        """The ports that other machines may reach."""
        return [port for port in ("listen", "http") if not is_loopback(host_and_port(port, getattr(self, port))[0])]


def host_and_port(flag: str, address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InvalidArgumentError(flag, f"must be HOST:PORT, not {address!r}")
    return host, int(port)


def _origin(given: str) -> str:
    if not (parts := re.fullmatch(r"([a-z][a-z\d+.-]*)://([\w.-]+|\[[\da-f:]+])(:\d+)?/?", given.lower(), re.ASCII)):
        raise InvalidArgumentError(
            "http-origin", f"must be like https://shop.example, with no path or *, not {given!r}"
        )
    scheme, host, port = parts.groups("")
    return f"{scheme}://{host}{'' if scheme + port in ('http:80', 'https:443') else port}"
