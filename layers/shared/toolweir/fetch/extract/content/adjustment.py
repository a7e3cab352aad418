"""Adjusting each block's chance by what the model made of the rest of the page."""

from toolweir.fetch.extract.content.outline import Outline, total
from toolweir.fetch.extract.content.scales import running
from toolweir.fetch.extract.content.teasers import teasers
from toolweir.fetch.extract.page.roles import roles

_PULL_OF_GROUP = 0.1
_PULL_OF_PATTERN = 0.3
_OUTSIDE_BEST_BOX = 0.7
_BESIDE_THE_STORY = 0.4
_SHORTEST_STORY = 400
_CAPTION = roles("caption")


def adjusted(outline: Outline, chances: list[float], *, is_article: bool) -> list[float]:
    chances = _smoothed(outline, chances)
    sure = running(c * c * length for c, length in zip(chances, outline.lengths, strict=True))
    best = max(outline.boxes, key=lambda b: total(sure, b) / (total(outline.chars, b) + sure[-1]))
    for index in (*range(best.start), *range(best.end, len(chances))):
        chances[index] *= _OUTSIDE_BEST_BOX
    for index in _beside_the_story(outline) if is_article else ():
        chances[index] *= _BESIDE_THE_STORY
    return chances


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


def _beside_the_story(outline: Outline) -> set[int]:
    """An article's headline, captions and teasers, and the other articles that follow it."""
    titles = [index for index, block in enumerate(outline.blocks) if block.box.tag == "h1"]
    beside = {*titles[:1], *teasers(outline)}
    articles = [box for box in outline.boxes if box.tag == "article"]
    story = next((box for box in articles if titles and box.start <= titles[0] < box.end), None)
    if story and total(outline.prose, story) > _SHORTEST_STORY:
        beside.update(i for a in articles if a.start >= story.end for i in range(a.start, a.end))
    for index, block in enumerate(outline.blocks):
        if (block.box.roles | (block.box.parent or block.box).roles) & _CAPTION:
            beside.add(index)
    return beside
