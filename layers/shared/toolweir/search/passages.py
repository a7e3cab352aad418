"""Snippets and excerpts. Whatever this module returns is a substring of the text it was given."""

import re

from toolweir.fetch.focus import best_passage, cut
from toolweir.search.keywords import roots

PASSAGE_CHARS = 320
MAX_SNIPPET_CHARS = 500
# A shorter piece of a claim proves nothing by standing on the page.
_SHORTEST_PIECE = 30
_MAX_CLAIM_CHARS = 2000
# Web providers put a date before a snippet, and join its pieces with dots.
_JOINT = re.compile(r"\.{3,}|…|\s·\s|^.{0,20}\d{4}\s+[—–-]\s")


def confirmed(claim: str, text: str) -> str:
    """The source's snippet, or its longest piece, as it stands in `text`; else ""."""
    claim = claim[:_MAX_CLAIM_CHARS]
    pieces = [piece for piece in _JOINT.split(claim) if len(piece.strip()) >= _SHORTEST_PIECE]
    for piece in dict.fromkeys((claim, *sorted(pieces, key=len, reverse=True))):
        if words := piece.split():
            pattern = r"\s+".join(map(re.escape, words))
            if found := re.search(pattern, text):
                return cut(_whole_words(text, *found.span()), MAX_SNIPPET_CHARS)[0]
    return ""


def choose_snippet(quoted: str, text: str, topic: str) -> str:
    """The source's own choice if it says something on the topic, else the page's best passage."""
    on_topic = not set(roots(topic)).isdisjoint(roots(quoted))
    if on_topic and len(quoted) >= _SHORTEST_PIECE:
        return quoted
    return excerpt(text, topic, PASSAGE_CHARS)


def excerpt(text: str, topic: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text.strip()
    return (best_passage(text, topic, max_chars) or cut(text.lstrip(), max_chars)[0]).strip()


def _whole_words(text: str, start: int, end: int) -> str:
    """A claim of "5 million" must not pass for the page's "25 million"."""
    before = re.search(r"\S{0,30}\Z", text[max(start - 30, 0) : start])
    after = re.match(r"\S{0,30}", text[end : end + 30])
    assert before and after
    return before[0] + text[start:end] + after[0]
