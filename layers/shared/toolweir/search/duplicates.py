"""Folds results that turned out, once read, to be one page."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from toolweir.search.addresses import identity
from toolweir.search.candidate import Candidate
from toolweir.search.fuse import Lead
from toolweir.search.verify import Verified


@dataclass(frozen=True, eq=False)
class Finding:
    """A verified page, with the votes of every lead that reached it."""

    lead: Lead
    page: Verified
    votes: dict[str, float]

    @property
    def claim(self) -> Candidate:
        return self.lead.candidate


def distinct(verified: Iterable[tuple[Lead, Verified]]) -> list[Finding]:
    """Keeps the first of each page, in order."""
    findings: list[Finding] = []
    by_mark: dict[Hashable, Finding] = {}
    for lead, page in verified:
        marks = list(_marks(lead.candidate, page))
        finding = next((by_mark[mark] for mark in marks if mark in by_mark), None)
        if finding is None:
            finding = Finding(lead, page, {})
            findings.append(finding)
        for source, vote in lead.votes.items():
            finding.votes[source] = max(vote, finding.votes.get(source, 0))
        for mark in marks:
            by_mark.setdefault(mark, finding)
    return findings


def _marks(claim: Candidate, page: Verified) -> Iterator[Hashable]:
    yield "copy", page.title, page.text
    # A data source cites one page for all its figures.
    if not claim.is_figure:
        yield "address", identity(page.url)
    # With the title, since some sites name their front page as every page's canonical.
    canonical = page.document and page.document.page.canonical
    yield "canonical", identity(canonical or page.url), page.title
