"""`[search] sources` and each source's own table, such as `[search.searxng]`."""

from toolweir.settings.base import Section, Words


class SourceSettings(Section):
    sources: Words | None = None
