"""Which pages an agent may read, by fetch or by browser: seen ones, within its job's scope."""

from toolweir.agents.desk import Desk
from toolweir.agents.tools.result import ToolError
from toolweir.fetch.urls import parse_url
from toolweir.search.scopes import within
from toolweir.store.base import Compare, ConditionFailed
from toolweir.store.cache import digest


def permitted_url(desk: Desk, url: str) -> str:
    """Before a page is asked for. Gives the address to use."""
    only_seen = desk.services.settings.agents.only_seen_urls
    permitted = desk.provenance.permitted(url) if only_seen else url
    if permitted is None:
        raise ToolError("url_not_seen", "It came from neither the caller, a search nor a page.")
    _check_domain(desk, permitted)
    return permitted


async def admit_page(desk: Desk, url: str, published_at: str | None) -> None:
    """Before a page is shown to the model."""
    _check_domain(desk, url)
    earliest = desk.job.scope.published_after
    if earliest and (published_at or "") < earliest:
        raise ToolError("out_of_scope", f"The page is undated, or from before {earliest}.")
    await _count_page(desk, url)


def _check_domain(desk: Desk, url: str) -> None:
    domains = desk.job.scope.include_domains
    if domains and not any(within(parse_url(url).url, domain) for domain in domains):
        raise ToolError("out_of_scope", "The page is outside include_domains.")


async def _count_page(desk: Desk, url: str) -> None:
    """A page counts once toward the limit, whoever reads it and however often."""
    if (limit := desk.job.scope.max_pages) is None:
        return
    page = f"page:{digest(url)[:12]}"
    is_new_with_room = [Compare(page, "==", 0), Compare("pages", "<=", limit - 1)]
    try:
        await desk.services.runs.count(desk.lease.run, is_new_with_room, pages=1, **{page: 1})
    except ConditionFailed as refusal:
        if not any(totals and totals.get(page) for totals in refusal.failed.values()):
            raise ToolError("max_sources_reached") from None
