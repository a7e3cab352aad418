"""`delegate_to_model`: one completion."""

from typing import Annotated

from pydantic import StringConstraints

from toolweir.agents.budget import Call
from toolweir.agents.desk import Desk
from toolweir.agents.tools.result import Invocation, ToolError, ToolResult
from toolweir.models.catalog import Route
from toolweir.models.request import Json
from toolweir.settings.models import TIERS
from toolweir.wire import RequestBody, parse

CHILD_MAX_TOKENS = 4096
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Delegation(RequestBody):
    prompt: Words
    model: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)] = ""


async def delegate_to_model(desk: Desk, invocation: Invocation, arguments: Json) -> ToolResult:
    asked = parse(Delegation, arguments)
    route = _route(desk, asked.model)
    body = {"messages": [{"role": "user", "content": asked.prompt}], "stream": True}
    call = Call(f"{desk.job.id}:{invocation.place}", route, body, own_limit=CHILD_MAX_TOKENS)
    answered = await desk.budget.ask(call)
    return ToolResult(content=answered.reply.first.content)


def _route(desk: Desk, name: str) -> Route:
    catalog = desk.services.catalog
    if alias := catalog.find(name):
        if alias not in catalog.aliases(desk.caller.key.aliases):
            raise ToolError("forbidden", f"This key may not use {alias}.")
        return catalog.route(alias)
    return catalog.route(desk.job.alias, next((tier for tier in TIERS if tier == name), None))
