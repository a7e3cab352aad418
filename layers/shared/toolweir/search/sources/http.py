"""One bounded GET of an address that the operator chose."""

import asyncio
import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

import httpx
import orjson

from toolweir.errors import ApiError
from toolweir.search.candidate import SourceFailed
from toolweir.store.base import Clock

if TYPE_CHECKING:
    from toolweir.fetch.service import Fetcher

_REDIRECTS = {301, 302, 303, 307, 308}
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


@dataclass(frozen=True, slots=True)
class Reply:
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes
    received_at: float

    def json(self) -> Any:
        return orjson.loads(self.body)

    def seconds_until(self, header: str) -> float | None:
        """Reads a header that holds a number of seconds or an HTTP date."""
        value = self.headers.get(header, "").strip()
        try:
            if value.isdecimal():
                return float(value)
            return parsedate_to_datetime(value).replace(tzinfo=UTC).timestamp() - self.received_at
        except (ValueError, OverflowError):
            return None


class Http:
    """Uses the bare transport, which keeps no cookies and, unlike a client, logs no URL."""

    def __init__(self, fetcher: "Fetcher", now: Clock) -> None:
        self._now = now
        self._fetcher = fetcher
        self._transport: httpx.AsyncHTTPTransport | None = None

    async def get(
        self, url: httpx.URL, headers: Mapping[str, str], *, has_key: bool, max_bytes: int
    ) -> Reply:
        headers = {"user-agent": self._fetcher.user_agent, "accept-encoding": "gzip", **headers}
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            headers["authorization"] = f"Basic {login}"
            url, has_key = url.copy_with(userinfo=b""), True
        try:
            reply = await self._send(httpx.Request("GET", url, headers=headers), max_bytes)
        except (httpx.HTTPError, zlib.error) as error:
            # The error's own text can quote a header.
            raise SourceFailed(
                "error", f"no reply from {url.host}: {type(error).__name__}"
            ) from None
        if reply.status not in _REDIRECTS:
            return reply
        if has_key:
            raise SourceFailed("error", "it redirects, and credentials never follow a redirect")
        return await self._follow(url, reply.headers.get("location", ""), max_bytes)

    async def close(self) -> None:
        if self._transport:
            await self._transport.aclose()

    async def _send(self, request: httpx.Request, max_bytes: int) -> Reply:
        if self._transport is None:
            # Loading the root certificates blocks.
            opened = await asyncio.to_thread(httpx.AsyncHTTPTransport, trust_env=False)
            self._transport = self._transport or opened
        response = await self._transport.handle_async_request(request)
        packed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        unpacker, body = zlib.decompressobj(_GZIP_OR_ZLIB), bytearray()
        try:
            async for chunk in response.aiter_raw():
                body += unpacker.decompress(chunk, max_bytes + 1) if packed else chunk
                if max(len(body), response.num_bytes_downloaded) > max_bytes:
                    raise _too_large(max_bytes)
        finally:
            await response.aclose()
        address = str(request.url.copy_with(query=None))
        return Reply(address, response.status_code, response.headers, bytes(body), self._now())

    async def _follow(self, url: httpx.URL, location: str, max_bytes: int) -> Reply:
        """The operator did not choose this address, so it goes through the guard."""
        try:
            moved = await self._fetcher.download(str(url.join(location)), max_bytes=max_bytes)
        except (ApiError, httpx.InvalidURL) as error:
            raise SourceFailed("error", f"its redirect failed: {error}") from None
        if moved.truncated:
            raise _too_large(max_bytes)
        return Reply(moved.final_url, 200, {}, moved.body, self._now())


def _too_large(max_bytes: int) -> SourceFailed:
    return SourceFailed("error", f"its reply is over {max_bytes // 2**20} MB")
