"""`[server]`."""

from pydantic import Field

from toolweir.settings.base import Section, Words

MAX_BODY_BYTES = 12 * 2**20


class ServerSettings(Section):
    max_body_bytes: int = Field(default=MAX_BODY_BYTES, ge=1024, le=MAX_BODY_BYTES)
    cors_origins: Words = ()
