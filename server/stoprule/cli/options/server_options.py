"""The options that say which server to call, which every command that calls one shares."""

import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Concatenate, TypeAlias

import grpc
from typer import Argument, Option

from stoprule.cli.options import parsers
from stoprule.client import Client, Tls, UnavailableError
from stoprule.client.transport.connection import DEFAULT_ADDRESS, DEFAULT_TIMEOUT
from stoprule.wire.transport.channel import HEALTH_CHECK, client_options

Name: TypeAlias = Annotated[str, Argument(help="The experiment's name.")]
_GREETING_SECONDS = 5


def _flag(name: str, text: str, metavar: str | None = None) -> Any:
    variable = "STOPRULE_" + name.removeprefix("--").replace("-", "_").upper()
    return Option(name, envvar=variable, help=text, metavar=metavar, rich_help_panel="Connection")


def _connect(
    *,
    address: Annotated[
        str | None, _flag("--address", f"The server. By default STOPRULE_LISTEN, or {DEFAULT_ADDRESS}.", "HOST:PORT")
    ] = None,
    token: Annotated[str | None, _flag("--token", "For a server that runs with --tokens.")] = None,
    tls: Annotated[bool, _flag("--tls", "Use TLS. Any of the next three implies it.")] = False,
    tls_ca: Annotated[Path | None, _flag("--tls-ca", "The authority that vouches for the server.")] = None,
    tls_client_cert: Annotated[Path | None, _flag("--tls-client-cert", "Your certificate, for mutual TLS.")] = None,
    tls_client_key: Annotated[Path | None, _flag("--tls-client-key", "Its private key.")] = None,
    call_timeout: Annotated[
        str | None, _flag("--call-timeout", "Keep trying each call this long, even if the server is down.", "DURATION")
    ] = None,
) -> Client:
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Or gRPC logs a failed handshake beside our own message.
    address = _default_address() if address is None else address
    files = {"ca": tls_ca, "cert": tls_client_cert, "key": tls_client_key}
    security = Tls(**files) if tls or any(files.values()) else None
    timeout = DEFAULT_TIMEOUT if call_timeout is None else parsers.timeout("--call-timeout", call_timeout)
    client = Client(address, timeout=timeout, token=token, tls=security)
    if call_timeout is None:
        _greet(address, security)
    return client


def connected(command: Callable[Concatenate[Client, ...], None]) -> Callable[..., None]:
    """Give a command the connection options, and pass it the client that they describe."""
    options = inspect.signature(_connect).parameters
    _, *own = inspect.signature(command).parameters.values()

    def run(**values: Any) -> None:
        with _connect(**{name: values.pop(name) for name in options}) as client:
            command(client, **values)

    run.__doc__, run.__annotations__ = command.__doc__, {}  # Typer would prefer annotations to the signature.
    run.__signature__ = inspect.Signature([*own, *options.values()])  # type: ignore[attr-defined]
    return run


def _default_address() -> str:
    """Where `stoprule serve` would listen. A server on every interface is also on loopback."""
    return re.sub(r"^(0\.0\.0\.0|\[::\]):", "127.0.0.1:", os.environ.get("STOPRULE_LISTEN") or DEFAULT_ADDRESS)


def _greet(address: str, tls: Tls | None) -> None:
    """Fail at once if no server is there. The SDK would keep trying, which suits a backend but not a person."""
    if tls:
        channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(*tls.read()), client_options(address))
    else:
        channel = grpc.insecure_channel(address, client_options(address))
    check: Any = channel.unary_unary(HEALTH_CHECK)
    with channel:
        try:
            check(b"", timeout=_GREETING_SECONDS)
        except grpc.RpcError as failure:
            if failure.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                advice = "Start one with `stoprule serve`, or check --address and the --tls options"
                raise UnavailableError(f"no server answers at {address}. {advice}. ({failure.details()})") from None
