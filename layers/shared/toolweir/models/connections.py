"""Kept-alive connections to the providers."""

import ssl
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

import httpx

MAX_IDLE_PER_HOST = 256
_LIMITS = httpx.Limits(max_connections=1, keepalive_expiry=30)


class Connections:
    """A stack of one-connection transports per host.

    httpx's own pool looks at every connection on every request, which is quadratic at the
    hundreds of streams that fan-outs open.
    """

    def __init__(self) -> None:
        self._idle: defaultdict[bytes, list[httpx.AsyncHTTPTransport]] = defaultdict(list)

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        idle = self._idle[request.url.netloc]
        transport = idle.pop() if idle else _transport(request.url.scheme)
        reusable = False
        try:
            response = await transport.handle_async_request(request)
            try:
                yield response
            finally:
                await response.aclose()
            reusable = len(idle) < MAX_IDLE_PER_HOST
        finally:
            if reusable:
                idle.append(transport)
            else:
                await transport.aclose()

    async def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                await idle.pop().aclose()


def _transport(scheme: str) -> httpx.AsyncHTTPTransport:
    return httpx.AsyncHTTPTransport(verify=_tls_context(scheme), limits=_LIMITS)


@cache
def _tls_context(scheme: str) -> ssl.SSLContext:
    # Loading the root certificates is slow, and plain HTTP has no use for them.
    if scheme == "https":
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
