"""`web_search` and `browser_fetch`."""

from toolweir.access.holds import Charge
from toolweir.agents.desk import Desk
from toolweir.agents.job import Findings, Reading
from toolweir.agents.links import links_in
from toolweir.agents.tools.bounds import admit_page, permitted_url
from toolweir.agents.tools.result import Invocation, ToolResult, from_the_web
from toolweir.fetch.wire import FetchRequest
from toolweir.models.request import Json
from toolweir.search.wire import SearchReply, SearchRequest
from toolweir.wire import parse

_RESULT_FIELDS = ("title", "url", "snippet", "content", "published_at")
_PAGE_FIELDS = ("final_url", "title", "published_at", "content", "truncated", "next_offset")


async def web_search(desk: Desk, invocation: Invocation, arguments: Json) -> ToolResult:
    scope = desk.job.scope.model_dump(exclude={"max_pages"}, exclude_defaults=True)
    # Google's answers may be shown only to a person, and never used to choose pages.
    fixed = {**scope, "mode": "codai", "fallback": "off"}
    request = parse(SearchRequest, _filled_in(arguments) | fixed)
    reply = await desk.services.web.search(desk.caller, request, await _charge(desk, invocation))
    results = reply.results if isinstance(reply, SearchReply) else []
    readings = [
        Reading(urls=[r.url], title=r.title, text=r.content or r.snippet, fetched=False)
        for r in results
    ]
    shown = [_picked(result.to_wire(), _RESULT_FIELDS) for result in results]
    return from_the_web({"results": shown}, Findings(readings=readings, searches=1))


async def browser_fetch(desk: Desk, invocation: Invocation, arguments: Json) -> ToolResult:
    request = parse(FetchRequest, _filled_in(arguments))
    request = request.model_copy(update={"url": permitted_url(desk, request.url)})
    fetched = await desk.services.web.fetch(desk.caller, request, await _charge(desk, invocation))
    reply, document = fetched.reply, fetched.document
    await admit_page(desk, reply.final_url, document.page.published_at)
    reading = Reading(
        urls=list(dict.fromkeys([reply.final_url, *document.hops, request.url])),
        title=reply.title or reply.final_url,
        text=reply.content,
    )
    links = [*document.page.links, *(link.url for link in links_in(reply.content))]
    findings = Findings(links=list(dict.fromkeys(links)), readings=[reading])
    return from_the_web(_picked(reply.to_wire(), _PAGE_FIELDS), findings)


async def _charge(desk: Desk, invocation: Invocation) -> Charge:
    totals = await desk.services.runs.count(desk.lease.run, web_calls=1)
    return Charge(
        f"{desk.job.id}:{invocation.place}",
        in_loop=True,
        waived=totals["web_calls"] <= desk.services.settings.agents.free_tool_calls,
        ceiling=desk.job.ceiling,
    )


def _filled_in(arguments: Json) -> Json:
    """Models often send an empty string for an option that they do not want."""
    return {name: value for name, value in arguments.items() if value != ""}


def _picked(fields: Json, names: tuple[str, ...]) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}
