"""The server: its parts put together, started and stopped."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, Self

import grpc
import structlog
from aiohttp import web
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.api.dispatcher import Dispatcher
from stoprule.server.api.load import Load
from stoprule.server.api.planner_service import PLANNER, PlannerService
from stoprule.server.api.service import SERVICE, ExperimentService
from stoprule.server.auth.tokens import Tokens
from stoprule.server.config import Config as Config
from stoprule.server.config import host_and_port
from stoprule.server.grpc.router import Router
from stoprule.server.http.application import application, ignore_odd_expectations, rotation, tls_context
from stoprule.server.logs import log_event
from stoprule.server.metrics.process_series import Metrics
from stoprule.server.runtime.sweeper import IDLE_SECONDS, sweep
from stoprule.server.runtime.watchers import Watchers
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import migrator
from stoprule.server.store.addresses import connect
from stoprule.server.store.database import Database
from stoprule.server.webhooks.sender import Sender
from stoprule.wire.transport.channel import SERVER_OPTIONS

LIVENESS = "liveness"
"""A name for health checks that ignores the store, whose failure a restart of the server would not mend."""
GRACE_SECONDS = 10
CONNECTION_SECONDS = 300
"""After about this long a caller is asked to connect again, and so may reach a new replica. Its calls go on."""
_LOG_SECONDS = 2
log = structlog.get_logger()


class Server:
    """Serves inside `async with`. On the way out it lets calls in progress finish."""

    address: str
    http_address: str

    def __init__(self, config: Config, clock: Callable[[], int] = time.time_ns) -> None:
        self._config = config
        self._clock = clock
        self._tokens = Tokens(config.tokens) if config.tokens else None
        self._sender = Sender(config)

    async def __aenter__(self) -> Self:
        config = self._config
        async with AsyncExitStack() as stack:
            database = connect(config.db)
            stack.callback(database.close)
            metrics = Metrics()
            writer = Writer(database, metrics, self._clock, config.hold_expiry)
            stack.push_async_callback(writer.close)
            watchers = Watchers(writer, config.max_watchers)
            writer.listeners += [metrics.count, log_event, watchers.notice, self._sender.notice]
            self._sender.attach(writer, metrics.registry)
            planner = PlannerService()
            stack.push_async_callback(planner.close)
            servicers = {SERVICE: ExperimentService(writer, watchers), PLANNER: planner}
            dispatcher = Dispatcher(servicers, self._tokens, metrics, Load(config.max_calls))
            pages = application(writer, metrics, self._tokens, dispatcher, config)
            await self._start_http(stack, pages)
            checks = await self._start_grpc(stack, dispatcher, watchers)
            self._sender.link_to(host_and_port("http", self.http_address)[1])
            # A server that fails before this has changed nothing. From here on it answers its liveness check.
            database.take_over()
            await _migrate(database)
            await writer.open(self._sender.register if config.webhooks else None)
            await _set_readiness(checks, ready=True)
            _start_task(stack, _follow_health(checks, writer))
            await stack.enter_async_context(self._sender.delivering())
            _start_task(stack, sweep(writer))
            _start_task(stack, watchers.poll())
            self._stack = stack.pop_all()
        if config.exposed and config.tokens and not config.tls:
            log.warning("tokens cross the network as plain text, unless a proxy or a mesh adds TLS")
        log.info("serving", listen=self.address, http=self.http_address)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()
        log.info("stopped")

    async def _start_http(self, stack: AsyncExitStack, app: web.Application) -> None:
        (host, port), tls = host_and_port("http", self._config.http), self._config.tls
        app.middlewares.insert(0, rotation(CONNECTION_SECONDS))
        grace = GRACE_SECONDS if self._config.http_api else 1
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=grace, auto_decompress=False)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server
        ignore_odd_expectations(runner.server)
        try:
            await web.TCPSite(runner, host.strip("[]"), port, ssl_context=tls_context(tls) if tls else None).start()
        except OSError as error:
            raise InvalidArgumentError("http", f"cannot listen on {self._config.http}: {error.strerror}") from error
        self.http_address = f"{host}:{runner.addresses[0][1]}"

    async def _start_grpc(self, stack: AsyncExitStack, dispatcher: Dispatcher, watchers: Watchers) -> Any:
        """Gives the service of health checks, which says that the server is alive and not ready."""
        server = grpc.aio.server(options=_options(self._config), interceptors=[Router(dispatcher)])
        checks = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        reflection.enable_server_reflection(
            [SERVICE.full_name, PLANNER.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        self.address = f"{host_and_port('listen', self._config.listen)[0]}:{_bind(server, self._config)}"
        await checks.set(LIVENESS, health_pb2.HealthCheckResponse.SERVING)
        await _set_readiness(checks, ready=False)
        await server.start()
        stack.push_async_callback(server.stop, GRACE_SECONDS)
        stack.callback(watchers.close)
        stack.push_async_callback(checks.enter_graceful_shutdown)
        return checks


async def _migrate(database: Database) -> None:
    """It works in another thread, so that the ports answer, and it can be cancelled between transactions."""
    logged = time.monotonic()
    while not database.is_current:
        turn = asyncio.create_task(asyncio.to_thread(migrator.take_turn, database))
        try:
            stage = await asyncio.shield(turn)
        finally:
            await asyncio.wait([turn])  # The database must not be closed under the thread.
        if not stage.is_finished and time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            log.info("migrating", format=stage.format, step=stage.step)


def _options(config: Config) -> list[tuple[str, int]]:
    # gRPC would cancel some of a burst before the dispatcher saw them, so that they were neither counted nor refused.
    arriving = min(10 * (config.max_calls + config.max_watchers) + 10_000, 2**31 - 1)
    return [
        *SERVER_OPTIONS,
        ("grpc.server.max_pending_requests", arriving),
        ("grpc.server.max_pending_requests_hard_limit", arriving),
        # A health check needs no token, and gRPC would inflate its request before any code here saw it.
        ("grpc.compression_enabled_algorithms_bitset", 1 << grpc.Compression.NoCompression),
        ("grpc.max_connection_age_ms", round(CONNECTION_SECONDS * 1_000)),
    ]


def _bind(server: grpc.aio.Server, config: Config) -> int:
    try:
        if not config.tls:
            return server.add_insecure_port(config.listen)
        ca, key, cert = config.tls.read()
        assert key is not None
        assert cert is not None
        credentials = grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=config.wants_certificates)
        return server.add_secure_port(config.listen, credentials)
    except RuntimeError as error:
        raise InvalidArgumentError("listen", f"cannot listen on {config.listen}; is it in use?") from error


async def _follow_health(checks: Any, writer: Writer) -> None:
    told = True
    while True:
        await asyncio.sleep(IDLE_SECONDS)
        if writer.healthy != told:
            told = writer.healthy
            await _set_readiness(checks, ready=told)


async def _set_readiness(checks: Any, *, ready: bool) -> None:
    statuses = health_pb2.HealthCheckResponse
    for service in ("", SERVICE.full_name):
        await checks.set(service, statuses.SERVING if ready else statuses.NOT_SERVING)


def _start_task(stack: AsyncExitStack, work: Coroutine[None, None, None]) -> None:
    stack.callback(asyncio.create_task(work).cancel)
