"""Sticky stores in Redis or Valkey. They need the extra `redis`, so `stoprule.client` does not import them."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import redis
import redis.asyncio

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.wire.types.failures import UnavailableError

__all__ = ["AsyncRedisStore", "RedisStore"]

_SOCKET_SECONDS = 1
"""A page view waits for the store. A URL may set another, as `?socket_timeout=5`."""
_MOST_CALLS = 50
"""Further calls wait their turn. redis-py raises once a pool has 100 connections, and a given pool has other users."""
_SILENCE_SECONDS = 2 * _SOCKET_SECONDS
"""A call waits for its turn as long as the store answers others, and gives up if it has answered none for so long."""


class _Base:
    def __init__(self, library: Any, server: Any, ttl: timedelta | None) -> None:
        if ttl is not None and not (isinstance(ttl, timedelta) and ttl >= timedelta(seconds=1)):
            raise InvalidArgumentError("ttl", f"must be a timedelta of a second or more, not {ttl!r}")
        self._ttl, self._is_own = ttl, isinstance(server, str)
        if self._is_own:
            try:
                server = library.from_url(
                    server, socket_timeout=_SOCKET_SECONDS, socket_connect_timeout=_SOCKET_SECONDS
                )
            except ValueError:  # Its message may quote the password.
                raise InvalidArgumentError("server", "must be a URL such as redis://127.0.0.1:6379/0") from None
        elif not isinstance(server, library.Redis | library.RedisCluster):
            wanted = f"a URL, or a Redis or RedisCluster from `{library.__name__}`"
            raise InvalidArgumentError("server", f"must be {wanted}, not a {type(server).__module__} object")
        self._redis = server
        pool = getattr(server, "connection_pool", None)  # A cluster has one for each node instead.
        self._most_calls = min(_MOST_CALLS, getattr(pool, "max_connections", _MOST_CALLS))
        self._answered = time.monotonic()

    @contextmanager
    def _calling(self, queued: float) -> Iterator[None]:
        """Surround a call that has its turn. It began to wait for that at `queued`."""
        if time.monotonic() - max(queued, self._answered) > _SILENCE_SECONDS:
            raise UnavailableError(f"the sticky store has answered no call for {_SILENCE_SECONDS} s")
        try:
            yield
        except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
            raise UnavailableError(f"the sticky store failed: {error}") from error
        self._answered = time.monotonic()


class RedisStore(_Base):
    """A `StickyStore` that processes and machines can share. It is thread-safe, and may be made before a fork.

    `server` is a URL or a client from redis-py. A unit's entry is kept for `ttl`, or for good. Once that is gone the
    unit may change arm, so the `ttl` must outlast the experiment. Every failure raises UnavailableError.

    For a cluster or Sentinel, give it a client. Its keys start with `stoprule:UID:`, and may be removed after the
    result.
    """

    def __init__(self, server: str | redis.Redis | redis.RedisCluster, *, ttl: timedelta | None = None) -> None:
        super().__init__(redis, server, ttl)
        self._turns = threading.Semaphore(self._most_calls)

    def get(self, key: str, /) -> str | None:
        queued = time.monotonic()
        with self._turns, self._calling(queued):
            return _text(self._redis.get(key))

    def setdefault(self, key: str, value: str, /) -> str:
        queued = time.monotonic()
        with self._turns, self._calling(queued):
            while not self._redis.set(key, value, nx=True, px=self._ttl):
                if (stored := _text(self._redis.get(key))) is not None:  # Otherwise it has just expired.
                    return stored
        return value

    def close(self) -> None:
        """Disconnect, if it was given a URL. A client that it was given stays open."""
        if self._is_own:
            self._redis.close()


class AsyncRedisStore(_Base):
    """`RedisStore` for `AsyncExperiment.local`. `server` is a URL or a client from `redis.asyncio`."""

    def __init__(
        self, server: str | redis.asyncio.Redis | redis.asyncio.RedisCluster, *, ttl: timedelta | None = None
    ) -> None:
        super().__init__(redis.asyncio, server, ttl)
        self._turns = asyncio.Semaphore(self._most_calls)

    async def get(self, key: str, /) -> str | None:
        queued = time.monotonic()
        async with self._turns:
            with self._calling(queued):
                return _text(await self._redis.get(key))

    async def setdefault(self, key: str, value: str, /) -> str:
        queued = time.monotonic()
        async with self._turns:
            with self._calling(queued):
                while not await self._redis.set(key, value, nx=True, px=self._ttl):
                    if (stored := _text(await self._redis.get(key))) is not None:
                        return stored
        return value

    async def close(self) -> None:
        """As `RedisStore.close`."""
        if self._is_own:
            await self._redis.aclose()


def _text(value: bytes | str | None) -> str | None:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
