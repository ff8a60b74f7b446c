"""The names that a server with no tokens answers under.

By DNS rebinding, a stranger's page can reach the server under the stranger's own name, and read the replies. It cannot
do that under an IP address, or under a name that the operator controls.
"""

import re
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web

from stoprule.server.config import Config
from stoprule.wire.types.failures import PermissionDeniedError


class Hosts:
    def __init__(self, config: Config) -> None:
        self._checks = not (config.tokens or config.wants_certificates)
        urls = [*config.origins, *([config.page_url] if config.page_url else [])]
        names = ["localhost", config.http, config.own_host, *config.http_hosts, *(urlsplit(url).netloc for url in urls)]
        self._names = frozenset(map(_name_in, names))

    def check(self, request: web.Request) -> None:
        if not self._checks or (name := _name_in(request.headers.get("Host", "localhost"))) in self._names:
            return
        with suppress(ValueError):
            ip_address(name.strip("[]"))
            return
        raise PermissionDeniedError(
            f"with no tokens, this server does not answer under the name {name!a:.100}; "
            "list that name with --http-host, or give --tokens"
        )


def _name_in(host: str) -> str:
    return re.sub(r":[0-9]*\Z", "", host.lower()).removesuffix(".")
