"""`toolweir search QUERY`: a verified search, with no server."""

from argparse import ArgumentParser, Namespace

from toolweir.cli.terminal import show, show_json, warn
from toolweir.gateway import Gateway
from toolweir.search.wire import GoogleAnswer, SearchReply, SearchRequest
from toolweir.wire import parse


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("query", nargs="+", help='may use site:, filetype:, intitle:, lang: and "phrases"')
    add("-n", "--max-results", metavar="N", help="1 to 10 (default 5)")
    add("--freshness", metavar="day|week|month|year", help="published within this window")
    add("--include-domains", metavar="HOSTS", action="extend", type=_commas, help="only these")
    add("--exclude-domains", metavar="HOSTS", action="extend", type=_commas, help="never these")
    add("--published-after", metavar="DATE", help="on or after YYYY-MM-DD or YYYY-MM")
    add("--published-before", metavar="DATE", help="strictly before")
    add("--content-chars", metavar="N", help="add an excerpt of at most 2,000 characters")
    add("--lang", metavar="XX", help="default: the query's language")
    add("--country", metavar="XX", help="default: ro for Romanian, otherwise us")
    add("--mode", "--depth", metavar="fast|deep|google", help="default: fast")
    add("--fallback", metavar="auto|off", help="ask Google too if results are weak (default auto)")
    add("--json", action="store_true", help="print the API's body")


async def run(gateway: Gateway, arguments: Namespace) -> None:
    request = parse(SearchRequest, vars(arguments) | {"query": " ".join(arguments.query)})
    reply = await gateway.web.search(await gateway.access.operator(), request)
    if arguments.json:
        show_json(reply.to_wire())
    elif isinstance(reply, SearchReply):
        _show_results(reply)
    else:
        _show_google(reply)


def _commas(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _show_results(reply: SearchReply) -> None:
    for number, result in enumerate(reply.results, 1):
        facts = (result.source, result.published_at, result.attribution, result.license)
        show(f"{number}. {result.title}")
        for line in (result.url, result.content or result.snippet, " · ".join(filter(None, facts))):
            show("   " + line.replace("\n", "\n   "))
        show()
    if not reply.results:
        show("No verified results.")
    if reply.google:
        _show_google(reply.google)
    asked = ", ".join(reply.sources_tried) or "no source"
    timing = "cached" if reply.cached else f"{reply.took_ms} ms"
    warn(f"intent {reply.intent}; asked {asked}; {timing}")
    for label, entries in (("degraded", reply.degraded), ("notes", reply.notes)):
        if entries:
            warn(f"{label}: {', '.join(entries)}")


def _show_google(answer: GoogleAnswer) -> None:
    show(f"{answer.attribution} (written by a model, not verified)\n\n{answer.answer}\n")
    for source in answer.sources:
        show(f"- {source.title}: {source.url}")
    show(f"Google searched for: {'; '.join(answer.queries)}")
