"""HTTP over the dialler's sockets.

httpcore, the layer beneath httpx, takes a URL in parts and knows no cookies, proxies,
redirects or decompression: it sends what it is given to the host that was vetted.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import certifi
import httpcore

from toolweir.errors import ApiError
from toolweir.fetch.dialler import Dialler
from toolweir.fetch.failures import failed
from toolweir.fetch.urls import Target

MAX_HEAD_BYTES = 256 * 2**10
MAX_KEPT_CONNECTIONS = 64
# Long enough to carry robots.txt and then the page; shorter than servers' own 5 seconds.
KEEP_ALIVE_SECONDS = 3

_BROKEN = (httpcore.NetworkError, httpcore.ProtocolError)


class Connections:
    def __init__(self, dialler: Dialler, user_agent: str) -> None:
        self._user_agent = user_agent
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._has_roots = False
        self._loading_roots = asyncio.Lock()
        self._pool = httpcore.AsyncConnectionPool(
            ssl_context=self._tls,
            max_connections=None,
            max_keepalive_connections=MAX_KEPT_CONNECTIONS,
            keepalive_expiry=KEEP_ALIVE_SECONDS,
            network_backend=_Backend(dialler),
        )

    @asynccontextmanager
    async def get(self, target: Target, accept: str) -> AsyncIterator[httpcore.Response]:
        """The response with its body unread. Every failure, also in reading it, is an ApiError."""
        if target.scheme == "https" and not self._has_roots:
            await self._load_roots()
        request = httpcore.Request(
            "GET",
            httpcore.URL(
                scheme=target.scheme, host=target.host, port=target.port, target=target.path
            ),
            headers={
                "Host": target.authority,
                "User-Agent": self._user_agent,
                "Accept": accept,
                "Accept-Encoding": "gzip",
            },
        )
        with _as_api_errors(target):
            try:
                response = await self._pool.handle_async_request(request)
            except _BROKEN:
                # A server may close a kept connection just as it is used again.
                response = await self._pool.handle_async_request(request)
            response.extensions["network_stream"].head_room = None
            try:
                yield response
            finally:
                await response.aclose()

    async def close(self) -> None:
        await self._pool.aclose()

    async def _load_roots(self) -> None:
        """Once, and only for https: it costs more than reading a page."""
        async with self._loading_roots:
            if not self._has_roots:
                await asyncio.to_thread(self._tls.load_verify_locations, certifi.where())
                await asyncio.to_thread(self._tls.load_default_certs)
                self._has_roots = True


@contextmanager
def _as_api_errors(target: Target) -> Iterator[None]:
    try:
        yield
    except _BROKEN:
        message = f"{target.authority} broke off, or did not answer in valid HTTP."
        raise failed("connection", message, url=target.url) from None
    except ApiError as error:
        error.details = {**(error.details or {}), "url": target.url}
        raise


class _Backend(httpcore.AsyncNetworkBackend):
    def __init__(self, dialler: Dialler) -> None:
        self._dialler = dialler

    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> "_Stream":
        return _Stream(*await self._dialler.open(host, port))


class _Stream(httpcore.AsyncNetworkStream):
    """Ignores httpcore's timeouts: the fetch's one deadline cancels whatever is under way."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        # What may still arrive before the body; httpcore would skip 1xx responses for ever.
        self.head_room: int | None = None

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            received = await self._reader.read(max_bytes)
        except OSError as error:
            raise httpcore.ReadError from error
        if self.head_room is not None:
            self.head_room -= len(received)
            if self.head_room < 0:
                raise failed("connection", "The response's headers do not end.")
        return received

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if self._writer.is_closing():
            raise httpcore.WriteError
        self.head_room = MAX_HEAD_BYTES
        self._writer.write(buffer)

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> "_Stream":
        try:
            await self._writer.start_tls(ssl_context, server_hostname=server_hostname)
        except ssl.SSLCertVerificationError as error:
            message = f"The certificate of {server_hostname} is not valid: {error.verify_message}"
            raise failed("tls", message) from None
        except OSError:
            raise failed("tls", f"The TLS handshake with {server_hostname} failed.") from None
        return self

    async def aclose(self) -> None:
        # A polite close would wait for a server that may never stop sending.
        self._writer.transport.abort()

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":
            return self._reader.at_eof() or self._writer.is_closing()
        return None
