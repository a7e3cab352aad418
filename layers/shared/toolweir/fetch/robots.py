"""robots.txt, by RFC 9309."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import lru_cache

from protego import Protego

from toolweir.errors import ApiError
from toolweir.fetch.download import Download
from toolweir.fetch.failures import failed
from toolweir.fetch.sharing import Sharing
from toolweir.fetch.urls import Target
from toolweir.store.base import Store
from toolweir.store.cache import Cache

MAX_ROBOTS_BYTES = 500 * 2**10
KEPT_SECONDS = 3600
# A site that answers 5xx or 429 for its robots.txt is closed, but is soon asked again.
CLOSED_SECONDS = 60

_CLOSED = b"User-agent: *\nDisallow: /"
_UNREACHABLE = ("dns", "connection", "tls", "timeout")


class Robots:
    def __init__(
        self, store: Store, user_agent: str, download: Callable[[str], Awaitable[Download]]
    ) -> None:
        self._cache = Cache(store, "robots")
        self._user_agent = user_agent
        self._download = download
        self._sharing: Sharing[bytes] = Sharing()

    async def check(self, target: Target) -> None:
        file = await self._file(target)
        if file and not await asyncio.to_thread(self._allows, file, target.url):
            message = f"The robots.txt of {target.authority} does not allow reading this page."
            raise failed("robots_txt", message, url=target.url)

    async def crawl_delay(self, target: Target) -> float | None:
        rules = await asyncio.to_thread(_parse, await self._file(target))
        return rules.crawl_delay(self._user_agent)

    def _allows(self, file: bytes, url: str) -> bool:
        return _parse(file).can_fetch(url, self._user_agent)

    async def _file(self, target: Target) -> bytes:
        url = replace(target, path="/robots.txt").url
        return await self._sharing.run(url, "", lambda: self._cached_or_downloaded(url))

    async def _cached_or_downloaded(self, url: str) -> bytes:
        if (file := await self._cache.get(url)) is not None:
            return file
        try:
            download = await self._download(url)
            # Some sites answer every path with their front page, which is not worth keeping.
            file = download.body if b"user-agent" in download.body.lower() else b""
        except ApiError as error:
            details = error.details or {}
            if details.get("reason") in _UNREACHABLE:
                raise
            status = details.get("status", 0)
            file = _CLOSED if status >= 500 or status == 429 else b""
        await self._cache.put(url, file, CLOSED_SECONDS if file is _CLOSED else KEPT_SECONDS)
        return file


@lru_cache(maxsize=16)
def _parse(file: bytes) -> Protego:
    return Protego.parse(file.decode("utf-8-sig", "replace"))
