"""Fitting a document into a number of characters: its next part, or its most relevant parts."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice, repeat

from toolweir.fetch.words import terms

GAP = "\n\n[…]\n\n"
MAX_SENTENCES = 120_000

# A fenced block of code is one paragraph, blank lines and all.
_PARAGRAPH = re.compile(
    r"^(`{3,}+)[^\n`]*+\n(?:[^\n]*+\n){0,300}?\1$|^[^\S\n]*+\S[^\n]*+(?:\n[^\S\n]*+\S[^\n]*+)*+",
    re.MULTILINE,
)
_SENTENCE_END = re.compile(r"(?:[^\W_]{2}|[)\]%\"”»])[.!?]+[\"”»)]?(?= +[^a-z])|[。！？]|(?=\n)")
_NOT_SPACE = re.compile(r"\S")
_LINK_TARGET = re.compile(r"\]\(https?://[^\s()]*+\)")
_LONGEST_SENTENCE = 500
_SHORTEST_SENTENCE = 60
_USUAL_SENTENCE = 160
_USUAL_PARAGRAPH = 800
_STEM_LETTERS = 5
_FUNCTION_WORDS = (
    "a an the of to in on at by for with from and or is are was were be do does did it this that "
    "what which who when where why how many much "
    "un o al ale ai de la în din pe cu și sau este sunt fost au ce care cine când unde cum cât câte"
)
_PULL_OF_NEIGHBOURS = 0.3


@dataclass(slots=True)
class _Sentence:
    start: int
    end: int
    paragraph: int
    score: float = 0


def cut(content: str, max_chars: int, offset: int = 0) -> tuple[str, int | None]:
    """The part from `offset` that ends at a paragraph boundary, and where the next one starts."""
    if len(content) - offset <= max_chars:
        return content[offset:], None
    window = content[offset : offset + max_chars + 2]
    end = window.rfind("\n\n", 1)
    # A heading is not worth a part of its own when what follows must be split in any case.
    if end > max_chars // 4 or (end > 0 and _fits(content, offset + end + 2, max_chars)):
        return window[:end], offset + end + 2
    for boundary in ("\n", ". ", " "):
        if (found := window.rfind(boundary, max_chars // 2, max_chars + 1)) > 0:
            end = found + len(boundary) - 1
            return window[:end], offset + end + 1
    return window[:max_chars], offset + max_chars


def _fits(content: str, start: int, max_chars: int) -> bool:
    return len(content) - start <= max_chars or "\n\n" in content[start : start + max_chars + 2]


def focus(content: str, phrase: str, max_chars: int) -> str:
    """The paragraphs most relevant to `phrase`, in page order, joined by […].

    A paragraph is cut only if the whole of it does not fit. With no match, the top of the page.
    """
    paragraphs = _scored(content, phrase, max_chars)
    relevant = sorted(filter(_best_score, paragraphs), key=_best_score, reverse=True)
    if not relevant:
        return cut(content, max_chars)[0]
    kept: list[tuple[int, int]] = []
    room = max_chars + len(GAP)
    for paragraph in relevant:
        if room < len(GAP) + min(_SHORTEST_SENTENCE, max_chars):
            break
        parts = _fitted(paragraph, room)
        room -= sum(end - start + len(GAP) for start, end in parts)
        kept += parts
    return GAP.join(content[start:end] for start, end in sorted(kept))


def best_passage(text: str, query: str, max_chars: int) -> str:
    """One contiguous part of `text` that best matches `query`; "" if nothing does."""
    sentences = [one for paragraph in _scored(text, query, max_chars) for one in paragraph]
    first = last = max(range(len(sentences)), key=lambda i: sentences[i].score, default=0)
    if not sentences or not sentences[first].score:
        return ""
    while True:
        start, end = sentences[first].start, sentences[last].end
        after = last + 1 < len(sentences) and sentences[last + 1].end - start <= max_chars
        before = first > 0 and end - sentences[first - 1].start <= max_chars
        before = before and sentences[first - 1].paragraph == sentences[first].paragraph
        if before and not (after and sentences[last + 1].score >= sentences[first - 1].score):
            first -= 1
        elif after:
            last += 1
        else:
            return text[start:end]


def _best_score(paragraph: list[_Sentence]) -> float:
    return max(sentence.score for sentence in paragraph)


def _fitted(paragraph: list[_Sentence], room: int) -> list[tuple[int, int]]:
    """The whole paragraph, or its best sentences. Each part takes up a GAP as well."""
    if paragraph[-1].end - paragraph[0].start + len(GAP) <= room:
        return [(paragraph[0].start, paragraph[-1].end)]
    chosen: set[int] = set()
    for index in sorted(range(len(paragraph)), key=lambda index: -paragraph[index].score):
        joins_before, joins_after = index - 1 in chosen, index + 1 in chosen
        start = paragraph[index - 1].end if joins_before else paragraph[index].start
        end = paragraph[index + 1].start if joins_after else paragraph[index].end
        cost = end - start + len(GAP) * (1 - joins_before - joins_after)
        if cost <= room:
            chosen.add(index)
            room -= cost
    starts = (paragraph[index].start for index in sorted(chosen) if index - 1 not in chosen)
    ends = (paragraph[index].end for index in sorted(chosen) if index + 1 not in chosen)
    return list(zip(starts, ends, strict=True))


def _scored(content: str, phrase: str, max_chars: int) -> list[list[_Sentence]]:
    """Each paragraph's sentences, scored by BM25 together with their paragraph and neighbours."""
    wanted = set(_stems(phrase))
    wanted = wanted - set(_stems(_FUNCTION_WORDS)) or wanted
    longest = max(1, min(max_chars, _LONGEST_SENTENCE))
    sentences = list(islice(_sentences(content, longest), MAX_SENTENCES))
    found = [[s for s in _stems(content[one.start : one.end]) if s in wanted] for one in sentences]
    spread = Counter(stem for stems in found for stem in set(stems))
    rarity = {stem: math.log(1 + (len(found) - n + 0.5) / (n + 0.5)) for stem, n in spread.items()}

    def match(stems: list[str], chars: int, usual_chars: int) -> float:
        damping = 0.7 + 0.3 * chars / usual_chars
        counts = Counter(stems).items() if stems else ()
        return sum(rarity[stem] * count / (count + damping) for stem, count in counts)

    paragraphs = []
    for _, members in groupby(zip(sentences, found, strict=True), lambda pair: pair[0].paragraph):
        paragraph, stems = map(list, zip(*members, strict=True))
        paragraphs.append(paragraph)
        if any(stems):
            chars = min(paragraph[-1].end - paragraph[0].start, 4 * _USUAL_PARAGRAPH)
            whole = match([stem for some in stems for stem in some], chars, _USUAL_PARAGRAPH)
            lengths = (sentence.end - sentence.start for sentence in paragraph)
            own = [0, *map(match, stems, lengths, repeat(_USUAL_SENTENCE)), 0]
            for index, sentence in enumerate(paragraph):
                beside = _PULL_OF_NEIGHBOURS * (own[index] + own[index + 2])
                sentence.score = own[index + 1] + beside + whole
    return paragraphs


def _stems(text: str) -> list[str]:
    words = terms(_LINK_TARGET.sub(" ", text))
    return [word[:_STEM_LETTERS] if word.isalpha() else word for word in words]


def _sentences(content: str, longest: int) -> Iterator[_Sentence]:
    """Sentences and lines, split further at spaces so that none is over `longest`."""
    for number, paragraph in enumerate(_PARAGRAPH.finditer(content)):
        position, stop = paragraph.span()
        ends = (end.end() for end in _SENTENCE_END.finditer(content, position, stop))
        for end in chain(ends, [stop]):
            while first := _NOT_SPACE.search(content, position, end):
                start = first.start()
                position = end
                if end - start > longest:
                    space = content.rfind(" ", start + 1, start + longest + 1)
                    position = space if space > 0 else start + longest
                yield _Sentence(start, position, number)
