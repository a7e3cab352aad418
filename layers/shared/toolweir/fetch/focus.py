"""Fitting a document into a number of characters: its next part, or its most relevant parts."""

import re
from typing import NamedTuple

from toolweir.fetch.words import terms

GAP = "\n\n[…]\n\n"

_BLANK_LINE = re.compile(r"\n[ \t]*\n\s*")
_SENTENCE_END = re.compile(r"(?<=[^\W_]{2}[.!?])\s+|(?<=[.!?][\"”»)])\s+|(?<=[。！？])|\s*\n\s*")


class Span(NamedTuple):
    start: int
    end: int


def cut(content: str, max_chars: int, offset: int = 0) -> tuple[str, int | None]:
    """The part from `offset` that ends at a paragraph boundary, and where the next one starts."""
    if len(content) - offset <= max_chars:
        return content[offset:], None
    window = content[offset : offset + max_chars + 2]
    for boundary in ("\n\n", "\n", ". ", " "):
        end = window.rfind(boundary, 1, max_chars + len(boundary.lstrip(".")))
        if end > 0:
            return window[: end + boundary.count(".")], offset + end + len(boundary)
    return window[:max_chars], offset + max_chars


def focus(content: str, phrase: str, max_chars: int) -> str:
    """The paragraphs most relevant to `phrase`, in page order, joined by […]."""
    wanted = set(terms(phrase))
    paragraphs = _BLANK_LINE.split(content)
    scores = [len(wanted.intersection(terms(paragraph))) for paragraph in paragraphs]
    kept, room = {}, max_chars
    for index in sorted(range(len(scores)), key=lambda index: -scores[index]):
        if scores[index] and (not kept or len(paragraphs[index]) <= room):
            kept[index] = cut(paragraphs[index], room)[0]
            room -= len(kept[index]) + len(GAP)
    return GAP.join(kept[index] for index in sorted(kept)) or cut(content, max_chars)[0]


def best_passage(text: str, query: str, max_chars: int) -> str:
    """One contiguous part of `text` that best matches `query`; "" if nothing does."""
    wanted = set(terms(query))
    best = max(_BLANK_LINE.split(text), key=lambda part: len(wanted.intersection(terms(part))))
    return cut(best, max_chars)[0] if wanted.intersection(terms(best)) else ""
