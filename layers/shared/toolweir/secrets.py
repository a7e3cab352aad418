"""Provider keys by name, and their removal from any text that leaves the gateway."""

import asyncio
import os
import re
from collections.abc import Callable

MASK = "[redacted]"
_SHORTEST_SECRET = 6
_LOOKS_SECRET = re.compile(
    r"\b(?:codai_|sk-|sk_live_|ghp_|gho_|github_pat_|xox[abp]-|AIza)[\w-]{16,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\beyJ[\w-]{8,2000}\.[\w-]{8,4000}\.[\w-]{8,}"
    r"|(?<=\b[Bb]earer )[\w.~+/=-]{16,}"
    r"|(?<=://)[^\s/@:\"]{1,200}:[^\s/@\"]{1,200}(?=@)"
)
_NAMED_SECRET = re.compile(
    r"((?:api[_-]?key|access[_-]?token|secret|password|[?&]token|[?&]key)=)[^\s&\"'\\]+",
    re.IGNORECASE,
)


class Secrets:
    """Looks in the environment, then in `vault`, a blocking look-up such as Secrets Manager."""

    def __init__(self, vault: Callable[[str], str | None] | None = None) -> None:
        self._vault = vault
        self._handed_out: set[str] = set()

    async def get(self, name: str) -> str | None:
        value = os.environ.get(name)
        if not value and self._vault:
            value = await asyncio.to_thread(self._vault, name)
        value = (value or "").strip()
        if len(value) >= _SHORTEST_SECRET:
            self._handed_out.add(value)
        return value or None

    def redact(self, text: str) -> str:
        """Masks the keys that this process has used, and whatever is shaped like one."""
        for value in self._handed_out:
            text = text.replace(value, MASK)
        return _NAMED_SECRET.sub(rf"\1{MASK}", _LOOKS_SECRET.sub(MASK, text))
