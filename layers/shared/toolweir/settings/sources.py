"""`[search] sources` and each source's own table, such as `[search.searxng]`."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PositiveInt, field_validator, model_validator

from toolweir.settings.base import BaseUrl, Section, Words

INDEX = "index"
MAX_FEEDS = 50
# The names in use are those of the API's `source` field; these are what people call them.
_OTHER_NAMES = {
    "ddgs": "ddg",
    "feeds": "news",
    "hackernews": "hn",
    "metnorway": "met",
    "nominatim": "osm",
    "oilbulletin": "fuel",
    "rss": "news",
}


def _check_feed_url(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("each feed must start with http:// or https://")
    return url


class SourceTable(Section):
    # Unset: the public service.
    base_url: BaseUrl | None = None
    # Replaces the limits that the public service publishes.
    per_minute: PositiveInt | None = None


class KeyedTable(SourceTable):
    api_key_env: str | None = None


class BraveTable(KeyedTable):
    api_key_env: str = "BRAVE_API_KEY"


class CrossrefTable(SourceTable):
    mailto: str | None = None


class OpenMeteoTable(KeyedTable):
    geocoding_url: BaseUrl | None = None


class NewsTable(SourceTable):
    feeds: Annotated[Words, Field(max_length=MAX_FEEDS)] = ()

    @field_validator("feeds")
    @classmethod
    def _check_feeds(cls, feeds: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(_check_feed_url, feeds)))


class _SourceTables(Section):
    """A source whose table defaults to None is opt-in."""

    arxiv: SourceTable = SourceTable()
    bnr: SourceTable = SourceTable()
    brave: BraveTable | None = None
    crossref: CrossrefTable = CrossrefTable()
    ddg: SourceTable | None = None
    ecb: SourceTable = SourceTable()
    europepmc: SourceTable = SourceTable()
    eurostat: SourceTable = SourceTable()
    fuel: SourceTable = SourceTable()
    github: KeyedTable = KeyedTable()
    hn: SourceTable = SourceTable()
    mdn: SourceTable = SourceTable()
    met: SourceTable = SourceTable()
    news: NewsTable | None = None
    openmeteo: OpenMeteoTable | None = None
    osm: SourceTable | None = None
    searxng: KeyedTable | None = None
    stackexchange: KeyedTable = KeyedTable()
    wikipedia: SourceTable = SourceTable()
    wiktionary: SourceTable = SourceTable()


SOURCE_NAMES = tuple(_SourceTables.model_fields)


def _proper_name(typed: str) -> str:
    name = re.sub(r"[\s_-]", "", typed.lower())
    return _OTHER_NAMES.get(name, name)


def _check_names(typed: tuple[str, ...]) -> tuple[str, ...]:
    for name in typed:
        if _proper_name(name) not in (INDEX, *SOURCE_NAMES):
            known = ", ".join((INDEX, *SOURCE_NAMES))
            raise ValueError(f"there is no source {name!r}; the sources are {known}")
    return tuple(dict.fromkeys(map(_proper_name, typed)))


class SourceSettings(_SourceTables):
    sources: Annotated[Words, AfterValidator(_check_names)] | None = None

    @property
    def enabled_sources(self) -> tuple[str, ...]:
        if self.sources is not None:
            return self.sources
        return (INDEX, *(name for name in SOURCE_NAMES if getattr(self, name) is not None))

    @model_validator(mode="before")
    @classmethod
    def _name_tables(cls, values: Any) -> Any:
        """Takes a table by any name of its source, and gives each listed source a table."""
        if not isinstance(values, dict):
            return values
        named = {
            _proper_name(key) if _proper_name(key) in SOURCE_NAMES else key: value
            for key, value in values.items()
        }
        listed = named.get("sources")
        listed = listed.split(",") if isinstance(listed, str) else listed
        for name in listed if isinstance(listed, list | tuple) else ():
            if _proper_name(str(name)) in SOURCE_NAMES:
                named.setdefault(_proper_name(name), {})
        return named

    @model_validator(mode="after")
    def _check_required(self) -> Self:
        if self.searxng and not self.searxng.base_url:
            raise ValueError("set search.searxng.base_url to the address of your SearXNG")
        if self.news and not (self.news.feeds or self.news.base_url):
            raise ValueError("set search.news.feeds to a list of RSS or Atom addresses")
        if self.ddg and self.ddg.base_url:
            raise ValueError("search.ddg.base_url cannot be set: ddgs chooses its own engines")
        return self
