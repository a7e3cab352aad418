"""Blocks within or beside an article that only lead to other pages."""

import re
from collections.abc import Iterator

from toolweir.fetch.extract.content.outline import Outline
from toolweir.fetch.extract.page.blocks import Block, Kind

_LABEL = re.compile(r"[^\W\d][\w'’ ]{2,22}:\s")
_CUT_SHORT = ("...", "…", "[…]", "[...]")
_FEWEST_HEADLINE_WORDS = 4
_FEWEST_EXCERPTS = 3


def teasers(outline: Outline) -> Iterator[int]:
    blocks = outline.blocks
    yield from (index for index, block in enumerate(blocks) if _is_linked_headline(block))
    # An author may trail off once; a theme cuts most of its excerpts short.
    for members in outline.alike.values():
        cut = [index for index in members if blocks[index].text.endswith(_CUT_SHORT)]
        if len(cut) >= _FEWEST_EXCERPTS and 2 * len(cut) > len(members):
            yield from members


def _is_linked_headline(block: Block) -> bool:
    """A link alone in its paragraph, in capitals or after a label such as "Read more:"."""
    if not block.link_chars or block.kind is not Kind.PARAGRAPH or block.box.tag == "li":
        return False
    label = _LABEL.match(block.text)
    headline = block.text[label.end() :] if label else block.text
    return (
        (bool(label) or headline.isupper())
        and block.link_chars >= 0.9 * len(headline)
        and headline.count(" ") + 1 >= _FEWEST_HEADLINE_WORDS
    )
