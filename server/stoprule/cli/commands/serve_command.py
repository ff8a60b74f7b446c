"""`stoprule serve`."""

import asyncio
import gc
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from stoprule.cli.options import parsers
from stoprule.server.app import Server
from stoprule.server.config import Config
from stoprule.server.logs import configure_logging
from stoprule.wire.transport.tls import Tls
from stoprule.wire.types.failures import FailedPreconditionError


def serve(
    db: Annotated[str, Option(envvar="STOPRULE_DB", help="A SQLite file, or a postgresql:// URL.")] = Config.db,
    listen: Annotated[str, Option(envvar="STOPRULE_LISTEN", help="HOST:PORT for gRPC.")] = Config.listen,
    http: Annotated[str, Option(envvar="STOPRULE_HTTP", help="HOST:PORT for the page and /metrics.")] = Config.http,
    http_api: Annotated[
        bool, Option("--http-api", envvar="STOPRULE_HTTP_API", help="Take calls on the HTTP port: Connect and OFREP.")
    ] = False,
    http_origin: Annotated[
        list[str] | None,
        Option(envvar="STOPRULE_HTTP_ORIGIN", help="Web pages from this origin may call. May be repeated."),
    ] = None,
    http_host: Annotated[
        list[str] | None,
        Option(
            envvar="STOPRULE_HTTP_HOST",
            help="With no tokens, the HTTP port also answers under this name. May be repeated.",
            metavar="NAME",
        ),
    ] = None,
    webhook: Annotated[
        list[str] | None,
        Option(
            envvar="STOPRULE_WEBHOOK",
            help="Post results and serious warnings here, signed with STOPRULE_WEBHOOK_SECRET. May be repeated.",
            metavar="URL",
        ),
    ] = None,
    page_url: Annotated[
        str | None, Option(envvar="STOPRULE_PAGE_URL", help="Where people reach the page, for links in webhooks.")
    ] = None,
    tokens: Annotated[
        Path | None, Option(envvar="STOPRULE_TOKENS", help="A TOML file of tokens, one of which callers must send.")
    ] = None,
    tls_cert: Annotated[
        Path | None, Option(envvar="STOPRULE_TLS_CERT", help="A PEM certificate, for TLS on both ports.")
    ] = None,
    tls_key: Annotated[Path | None, Option(envvar="STOPRULE_TLS_KEY", help="The certificate's private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, Option(envvar="STOPRULE_TLS_CLIENT_CA", help="Callers need a certificate from this authority.")
    ] = None,
    allow_anonymous: Annotated[
        bool,
        Option("--allow-anonymous", envvar="STOPRULE_ALLOW_ANONYMOUS", help="Listen beyond loopback, open to anyone."),
    ] = False,
    max_calls: Annotated[
        int, Option(envvar="STOPRULE_MAX_CALLS", help="The most calls in progress at once.")
    ] = Config.max_calls,
    max_watchers: Annotated[
        int, Option(envvar="STOPRULE_MAX_WATCHERS", help="The most Watch streams open at once.")
    ] = Config.max_watchers,
    max_series: Annotated[
        int, Option(envvar="STOPRULE_MAX_SERIES", help="The most series of experiments and arms in /metrics.")
    ] = Config.max_series,
    hold_expiry: Annotated[
        str, Option(envvar="STOPRULE_HOLD_EXPIRY", help="Expire nothing for this long after starting, such as 10m.")
    ] = "0",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Option(envvar="STOPRULE_LOG_LEVEL", help="The least to log.")
    ] = "info",
    log_format: Annotated[
        Literal["auto", "json", "text"], Option(envvar="STOPRULE_LOG_FORMAT", help="auto is text on a terminal.")
    ] = "auto",
) -> None:
    """Run the server until SIGTERM or Ctrl-C.

    \b
    Examples:
      stoprule serve
      stoprule serve --db postgresql://db/stoprule --tokens tokens.toml
    """
    if sys.platform == "win32":
        raise FailedPreconditionError("the server runs on Linux and macOS; on Windows, use WSL or a container")
    import uvloop

    configure_logging(log_level, log_format)
    config = Config(
        db=db,
        listen=listen,
        http=http,
        http_api=http_api,
        http_origins=tuple(http_origin or ()),
        http_hosts=tuple(http_host or ()),
        webhooks=tuple(webhook or ()),
        webhook_secret=os.environ.get("STOPRULE_WEBHOOK_SECRET", ""),
        page_url=page_url,
        tokens=tokens,
        tls=Tls(ca=tls_client_ca, cert=tls_cert, key=tls_key) if tls_cert or tls_key or tls_client_ca else None,
        allow_anonymous=allow_anonymous,
        max_calls=max_calls,
        max_watchers=max_watchers,
        max_series=max_series,
        hold_expiry=parsers.timeout("--hold-expiry", hold_expiry).total_seconds(),
    )
    # Every call makes objects that die at once. Left to itself, the collector would keep going over all the others.
    gc.freeze()
    gc.set_threshold(20_000)
    # A call changes threads many times, and each time it may wait this long for one that is busy.
    sys.setswitchinterval(0.001)
    uvloop.run(_run(config))


async def _run(config: Config) -> None:
    task, loop = asyncio.current_task(), asyncio.get_running_loop()

    def stop() -> None:
        """It ends a migration too. A second signal does not cut the calls in progress short."""
        if task and not task.cancelling():
            task.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        # Opening the store blocks the loop. Until that is over, a signal must end the process as usual.
        loop.call_soon(loop.add_signal_handler, number, stop)
    with suppress(asyncio.CancelledError):
        async with Server(config):
            await asyncio.Event().wait()
