"""Deep research: the agent loop, with numbered sources and a checked ending."""

from toolweir.access.holds import CeilingReached, Charge
from toolweir.agents import prompts
from toolweir.agents.desk import Desk
from toolweir.agents.job import Outcome, Reading
from toolweir.agents.last_answer import LastAnswer
from toolweir.agents.loop import Agent
from toolweir.agents.research.report import cited, has_citation, source_lines, sources_of
from toolweir.agents.research.structured import answer_problem, json_object_in
from toolweir.agents.tools.result import Invocation, ToolResult
from toolweir.agents.tools.turn import call_step, run_turn
from toolweir.errors import ApiError
from toolweir.models.request import Json
from toolweir.money import to_usd

REPAIRS = 2
# Read for a model that answered from snippets, or from memory.
PAGES_READ_UNASKED = 3
# The most that both a query and a focus may have.
_QUESTION_CHARS = 300


async def research(desk: Desk, last_answer: LastAnswer | None) -> Outcome:
    """The fee counts toward the ceiling, and is charged only for a job that is done."""
    meter, fee = desk.services.access.meter, Charge(desk.job.id, ceiling=desk.job.ceiling)
    try:
        async with meter.call(desk.caller, "research", fee):
            return await _researched(desk, last_answer)
    except CeilingReached:
        price = to_usd(meter.prices["research"])
        message = f"The request's cost ceiling has no room for the research fee of ${price:f}."
        raise ApiError("insufficient_balance", message) from None


async def _researched(desk: Desk, last_answer: LastAnswer | None) -> Outcome:
    agent = Agent(desk, last_answer, lambda: _briefing(desk))
    outcome = await agent.run()
    if not _sources(desk):
        complaint = await _read_search_results(desk)
        outcome = await agent.ask_again("reread", outcome.result, complaint)
    for repair in range(REPAIRS + 1):
        ending = await _checked(desk, outcome)
        if not isinstance(ending, str):
            return _finished(desk, outcome, ending)
        if repair < REPAIRS:
            complaint = prompts.TRY_AGAIN.format(problem=ending)
            outcome = await agent.ask_again(f"repair{repair}", outcome.result, complaint)
    raise ApiError("upstream_error", f"The model's answer will not do: {ending}.")


def _sources(desk: Desk) -> list[Reading]:
    return sources_of(desk.provenance.readings)


def _briefing(desk: Desk) -> str:
    sources = _sources(desk)
    return prompts.SOURCES.format(lines=source_lines(sources)) if sources else ""


async def _read_search_results(desk: Desk) -> str:
    question = desk.job.task[:_QUESTION_CHARS]
    if not desk.provenance.readings:
        await _call_unasked(desk, "web_search", [{"query": question}])
    found = list(dict.fromkeys(reading.urls[0] for reading in desk.provenance.readings))
    fetches = [{"url": url, "focus": question} for url in found[:PAGES_READ_UNASKED]]
    results = await _call_unasked(desk, "browser_fetch", fetches)
    if not _sources(desk):
        raise ApiError("upstream_error", "No page could be read, so there is nothing to cite.")
    pages = "\n".join(result.content for result in results if not result.error)
    return prompts.PAGES_READ.format(pages=pages)


async def _call_unasked(desk: Desk, tool: str, calls: list[Json]) -> list[ToolResult]:
    invocations = [
        Invocation(f"{tool}_{number}", tool, arguments, f"{tool}.{number}")
        for number, arguments in enumerate(calls)
    ]
    if not desk.lease.recall(tool):
        await desk.lease.record(tool, True, [call_step(call) for call in invocations])
    return await run_turn(desk, desk.job.max_steps, invocations)


async def _checked(desk: Desk, outcome: Outcome) -> Json | str:
    """The job's `report` or `answer`, or what is wrong with the text."""
    text, sources = outcome.result, _sources(desk)
    if (schema := desk.job.output_schema) is not None:
        if (answer := json_object_in(text)) is None:
            return "it is not a JSON object"
        return await answer_problem(answer, schema) or {"answer": answer}
    report = cited(text, sources)
    if not has_citation(report):
        return "it cites none of the numbered sources"
    return {"report": f"{report}{outcome.notice}\n\n## Sources\n\n{source_lines(sources)}\n"}


def _finished(desk: Desk, outcome: Outcome, ending: Json) -> Outcome:
    sources = [
        {"id": f"S{number}", "title": source.title, "url": source.urls[0]}
        for number, source in enumerate(_sources(desk), 1)
    ]
    counts = {"searches": desk.provenance.searches, "pages_read": len(sources)}
    fields = {**ending, "sources": sources, "finish_reason": outcome.finish_reason, **counts}
    result = ending.get("report", outcome.result)
    return outcome.model_copy(update={"result": result, "transcript": "", "research": fields})
