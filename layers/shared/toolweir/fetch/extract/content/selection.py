"""Choosing the blocks that are a page's content."""

from toolweir.fetch.extract.content.features import describe
from toolweir.fetch.extract.content.forest import shipped_forest
from toolweir.fetch.extract.content.outline import Outline, total
from toolweir.fetch.extract.content.rules import by_rule
from toolweir.fetch.extract.content.scales import running
from toolweir.fetch.extract.metadata.declared import Declared
from toolweir.fetch.extract.page.blocks import Kind, Page

MAX_SCORED_BLOCKS = 10_000
# The model learned from sites with themes, whose boxes go by many names.
FEWEST_NAMES = 20

# A block is worth keeping once its chance passes about half of the F1 that the page can reach.
_PART_OF_BEST_F1 = 0.46
_PULL_OF_GROUP = 0.2
_PULL_OF_PATTERN = 0.3


def select_content(page: Page, declared: Declared) -> list[int]:
    """Positions in `page.blocks`, in order."""
    if not page.blocks:
        return []
    if not suits_model(page):
        return by_rule(page)
    outline = Outline(page)
    return by_chance(outline, shipped_forest().chances(describe(outline, declared)), declared)


def suits_model(page: Page) -> bool:
    names = {box.names for box in page.boxes}
    return len(page.blocks) <= MAX_SCORED_BLOCKS and len(names) >= FEWEST_NAMES


def by_chance(outline: Outline, chances: list[float], declared: Declared) -> list[int]:
    chances = _smoothed(outline, chances)
    bar = _PART_OF_BEST_F1 * _best_expected_f1(chances, outline.lengths)
    kept = [chance >= bar for chance in chances]
    _keep_structures_whole(outline, kept)
    _fill_gaps(outline, kept)
    _keep_headings(outline, kept, headline=not declared.is_article)
    return [index for index, keep in enumerate(kept) if keep]


def _smoothed(outline: Outline, chances: list[float]) -> list[float]:
    """Blocks that sit together, or are marked up alike, tend to share a fate."""
    weights = [length**0.5 for length in outline.lengths]
    masses = [chance * weight for chance, weight in zip(chances, weights, strict=True)]
    mass, weight = running(masses), running(weights)
    smoothed = [
        (1 - _PULL_OF_GROUP - _PULL_OF_PATTERN) * chance
        + _PULL_OF_GROUP * total(mass, groups[0]) / total(weight, groups[0])
        for chance, groups in zip(chances, outline.groups, strict=True)
    ]
    for members in outline.alike.values():
        mean = sum(masses[index] for index in members) / sum(weights[index] for index in members)
        for index in members:
            smoothed[index] += _PULL_OF_PATTERN * mean
    return smoothed


def _best_expected_f1(chances: list[float], lengths: list[int]) -> float:
    ranked = sorted(zip(chances, lengths, strict=True), reverse=True)
    hits = running(chance * length for chance, length in ranked)
    given = running(length for _, length in ranked)
    return max(2 * hit / (chars + hits[-1]) for hit, chars in zip(hits, given, strict=True))


def _keep_structures_whole(outline: Outline, kept: list[bool]) -> None:
    """A table or a plain list with holes in it would mislead."""
    chosen = running(length * keep for length, keep in zip(outline.lengths, kept, strict=True))
    for box in outline.boxes:
        if box.tag in ("table", "ul", "ol") and 2 * total(chosen, box) > total(outline.chars, box):
            for index in range(box.start, box.end):
                kept[index] |= outline.blocks[index].box.parent is box


def _fill_gaps(outline: Outline, kept: list[bool]) -> None:
    """Code, tables and bare paragraphs between kept blocks of one box are part of the text."""
    chosen = running(kept)
    for index, block in enumerate(outline.blocks):
        is_bare = block.box.tag in ("p", "li") and not (block.box.names.strip() or block.link_chars)
        if kept[index] or not (is_bare or block.kind in (Kind.CODE, Kind.ROW)):
            continue
        own_box = block.kind is Kind.ROW or block.box.tag == "li"
        around = outline.groups[index][own_box]
        kept[index] = chosen[around.start] < chosen[index] < chosen[around.end]


def _keep_headings(outline: Outline, kept: list[bool], *, headline: bool) -> None:
    """A kept block keeps the heading just above it. An article's headline is its `title`."""
    for index in reversed(range(len(kept) - 1)):
        block = outline.blocks[index]
        if block.kind is Kind.HEADING and kept[index + 1] and (headline or block.box.tag != "h1"):
            kept[index] = True
