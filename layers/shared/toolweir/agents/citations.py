"""Holds each link in an answer against the pages that the request really read."""

import re
from collections.abc import Sequence

from toolweir.agents.job import Reading
from toolweir.agents.links import Link, links_in, page_key
from toolweir.fetch.focus import best_passage
from toolweir.models.request import Json

PASSAGE_CHARS = 400
# Finding a passage is the slow part; later links are still checked.
MAX_PASSAGES = 100
_CLAIM_CHARS = 600
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_WORDS_OF_A_CLAIM = 3


def by_page(readings: Sequence[Reading]) -> dict[str, list[Reading]]:
    pages: dict[str, list[Reading]] = {}
    for reading in readings:
        for key in {page_key(url) for url in reading.urls}:
            pages.setdefault(key, []).append(reading)
    return pages


def check_citations(answer: str, readings: Sequence[Reading]) -> tuple[list[Json], list[str]]:
    """OpenAI annotations for the links that were read, and the links that were not."""
    pages = by_page(readings)
    annotations: list[Json] = []
    unread: dict[str, None] = {}
    for link in links_in(answer):
        if not (read := pages.get(page_key(link.url))):
            unread[link.url] = None
            continue
        citation = {
            "url": link.url,
            "title": read[-1].title,
            "start_index": link.start,
            "end_index": link.end,
        }
        if len(annotations) < MAX_PASSAGES:
            text = "\n\n".join(dict.fromkeys(reading.text for reading in read))
            citation["content"] = best_passage(text, _claim(answer, link), PASSAGE_CHARS)
        annotations.append({"type": "url_citation", "url_citation": citation})
    return annotations, list(unread)


def _claim(answer: str, link: Link) -> str:
    """The link's sentence, or the one before it where the link stands nearly alone."""
    before = _SENTENCE_END.split(answer[max(0, link.start - _CLAIM_CHARS) : link.start])
    after = _SENTENCE_END.split(answer[link.end : link.end + _CLAIM_CHARS])[0]
    around = _without_links(f"{before[-1]} {after}")
    if len(around.split()) < _WORDS_OF_A_CLAIM and len(before) > 1:
        around = f"{_without_links(before[-2])} {around}"
    return f"{around} {link.label or ''}"


def _without_links(text: str) -> str:
    for link in reversed(list(links_in(text))):
        text = text[: link.start] + text[link.end :]
    return text
