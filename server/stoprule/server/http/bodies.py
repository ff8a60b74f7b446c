"""Reading the body of a known caller's request, and no more of it than its limits allow.

aiohttp is told to inflate nothing, as it would do so for strangers too.
"""

import asyncio
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.api.load import Load
from stoprule.server.api.oversize import check_size
from stoprule.server.http.gate import JSON, UnservedError
from stoprule.wire.json_limits import JsonLimits
from stoprule.wire.types.failures import DeadlineExceededError

MAX_JSON_VALUES = 1_000_000
"""More than the columns of a full batch. JSON is parsed in Python, at a few microseconds a value."""
READ_SECONDS = 60
LARGE_BYTES = 16 * 2**10
"""A larger message goes to or from JSON in a thread, so that other calls get their turns meanwhile."""
_PIECE_BYTES = 64 * 2**10
_GZIP = 16 + zlib.MAX_WBITS


class Bodies:
    def __init__(self, load: Load) -> None:
        """`load` limits the large bodies that are on their way to the dispatcher."""
        self._load = load

    @asynccontextmanager
    async def reading(self, request: web.Request, most_bytes: int, *content_types: str) -> AsyncIterator[bytes]:
        """The types exclude those of a form, which a page may send without asking first."""
        if request.content_type not in content_types:
            raise UnservedError(415, f"the header Content-Type must be {' or '.join(content_types)}")
        check_size(request.content_length or 0, most_bytes)
        limits = JsonLimits("request", MAX_JSON_VALUES) if request.content_type == JSON else None
        parts, size, held = list[bytes](), 0, 0
        try:
            try:
                async with asyncio.timeout(READ_SECONDS), aclosing(_pieces(request, most_bytes)) as pieces:
                    async for piece in pieces:
                        check_size(size := size + len(piece), most_bytes)
                        if limits:
                            limits.check(piece)
                        parts.append(piece)
                        if size > LARGE_BYTES:
                            (self._load.grow if held else self._load.admit)(size - held)
                            held = size
                            await asyncio.sleep(0)
            except (web.RequestPayloadError, HttpProcessingError, ConnectionError, zlib.error):
                raise _undecodable() from None
            except TimeoutError:
                raise DeadlineExceededError(f"the request's body must arrive within {READ_SECONDS} s") from None
            body = b"".join(parts)
            parts.clear()
            yield body
        finally:
            if held:
                self._load.release(held)


def _pieces(request: web.Request, most_bytes: int) -> AsyncGenerator[bytes, None]:
    if (encoding := request.headers.get("Content-Encoding", "identity").lower()) not in ("identity", "gzip"):
        raise UnservedError(501, "the header Content-Encoding must be gzip or identity")
    return _inflated(request, most_bytes) if encoding == "gzip" else _as_sent(request, most_bytes)


async def _as_sent(request: web.Request, most_bytes: int) -> AsyncGenerator[bytes, None]:
    """Not `request.read`, which keeps the body for as long as the connection waits for its next request."""
    size = 0
    while piece := await request.content.read(_PIECE_BYTES):
        check_size(size := size + len(piece), most_bytes)
        yield piece


async def _inflated(request: web.Request, most_bytes: int) -> AsyncGenerator[bytes, None]:
    inflater = zlib.decompressobj(_GZIP)
    async with aclosing(_as_sent(request, most_bytes)) as sent:
        async for rest in sent:
            while rest:
                if inflater.eof:  # A gzip stream may have several members.
                    inflater = zlib.decompressobj(_GZIP)
                    await asyncio.sleep(0)
                yield inflater.decompress(rest, _PIECE_BYTES)
                rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    if not inflater.eof:
        raise _undecodable()


def _undecodable() -> InvalidArgumentError:
    return InvalidArgumentError("request", "is cut short, or is not encoded as its headers say")
