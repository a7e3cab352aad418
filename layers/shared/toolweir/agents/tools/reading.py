"""`web_search` and `browser_fetch`."""

from toolweir.access.holds import Charge
from toolweir.agents.desk import Desk
from toolweir.agents.job import Findings, Reading
from toolweir.agents.links import links_in
from toolweir.agents.tools.result import Invocation, ToolError, ToolResult, from_the_web
from toolweir.fetch.urls import parse_url
from toolweir.fetch.wire import FetchRequest
from toolweir.models.request import Json
from toolweir.search.scopes import within
from toolweir.search.wire import SearchReply, SearchRequest
from toolweir.store.base import Compare, ConditionFailed
from toolweir.store.cache import digest
from toolweir.wire import parse

_RESULT_FIELDS = ("title", "url", "snippet", "content", "published_at")
_PAGE_FIELDS = ("final_url", "title", "published_at", "content", "truncated", "next_offset")


async def web_search(desk: Desk, invocation: Invocation, arguments: Json) -> ToolResult:
    scope = desk.job.scope.model_dump(exclude={"max_pages"}, exclude_defaults=True)
    # Google's answers may be shown only to a person, and never used to choose pages.
    request = parse(SearchRequest, {**arguments, **scope, "mode": "codai", "fallback": "off"})
    reply = await desk.services.web.search(desk.caller, request, await _charge(desk, invocation))
    results = reply.results if isinstance(reply, SearchReply) else []
    readings = [
        Reading(urls=[r.url], title=r.title, text=r.content or r.snippet, fetched=False)
        for r in results
    ]
    shown = [_picked(result.to_wire(), _RESULT_FIELDS) for result in results]
    return from_the_web({"results": shown}, Findings(readings=readings, searches=1))


async def browser_fetch(desk: Desk, invocation: Invocation, arguments: Json) -> ToolResult:
    request = parse(FetchRequest, arguments)
    request = request.model_copy(update={"url": seen_url(desk, request.url)})
    _check_domain(desk, request.url)
    fetched = await desk.services.web.fetch(desk.caller, request, await _charge(desk, invocation))
    reply, document = fetched.reply, fetched.document
    _check_domain(desk, reply.final_url)
    earliest = desk.job.scope.published_after
    if earliest and (document.page.published_at or "") < earliest:
        raise ToolError("out_of_scope", f"The page is undated, or from before {earliest}.")
    await _count_page(desk, reply.final_url)
    reading = Reading(
        urls=list(dict.fromkeys([reply.final_url, *document.hops, request.url])),
        title=reply.title or reply.final_url,
        text=reply.content,
    )
    links = [*document.page.links, *(link.url for link in links_in(reply.content))]
    findings = Findings(links=list(dict.fromkeys(links)), readings=[reading])
    return from_the_web(_picked(reply.to_wire(), _PAGE_FIELDS), findings)


def seen_url(desk: Desk, url: str) -> str:
    if not desk.services.settings.agents.only_seen_urls:
        return url
    if permitted := desk.provenance.permitted(url):
        return permitted
    raise ToolError("url_not_seen", "It came from neither the caller, a search nor a page.")


async def _charge(desk: Desk, invocation: Invocation) -> Charge:
    totals = await desk.services.runs.count(desk.lease.run, web_calls=1)
    return Charge(
        f"{desk.job.id}:{invocation.place}",
        in_loop=True,
        waived=totals["web_calls"] <= desk.services.settings.agents.free_tool_calls,
        ceiling=desk.job.ceiling,
    )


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


def _picked(fields: Json, names: tuple[str, ...]) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}
