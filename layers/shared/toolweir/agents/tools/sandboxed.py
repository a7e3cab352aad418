"""`shell` and `browser`. A sandbox starts on first use, lasts for its agent, and is billed."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import asdict
from typing import Annotated, Any

from toolweir.agents.desk import Desk
from toolweir.agents.job import Findings, Reading
from toolweir.agents.links import links_in
from toolweir.agents.sandboxes.base import Action, Browser, Shell
from toolweir.agents.tools.bounds import admit_page, permitted_url
from toolweir.agents.tools.result import Invocation, ToolResult, as_json, from_the_web
from toolweir.models.request import Json
from toolweir.money import to_micro
from toolweir.settings.base import AnyCase
from toolweir.wire import RequestBody, parse


class Command(RequestBody):
    command: str


class BrowserAction(RequestBody):
    action: Annotated[Action, AnyCase]
    target: str | int | None = None
    text: str | None = None


async def shell(desk: Desk, invocation: Invocation, arguments: Json) -> ToolResult:
    command = parse(Command, arguments).command
    desk.services.access.rules.check(desk.caller, "shell", command)
    async with desk.sandbox_turn:
        sandbox: Shell = await _opened(desk, "shell")
        return ToolResult(content=as_json(asdict(await sandbox.run(command))))


async def browser(desk: Desk, invocation: Invocation, arguments: Json) -> ToolResult:
    asked = parse(BrowserAction, arguments)
    target = None if asked.target is None else str(asked.target)
    if asked.action == "open" and target:
        target = permitted_url(desk, target)
    async with desk.sandbox_turn:
        sandbox: Browser = await _opened(desk, "browser")
        page = await sandbox.act(asked.action, target, asked.text)
    await admit_page(desk, page.url, None)
    links = [*page.links, *(link.url for link in links_in(page.text))]
    reading = Reading(urls=[page.url], title=page.title or page.url, text=page.text)
    shown = {"url": page.url, "title": page.title, "content": page.text}
    return from_the_web(shown, Findings(links=links, readings=[reading]))


async def _opened(desk: Desk, kind: str) -> Any:
    if kind not in desk.sandboxes:
        sandboxes, caller = desk.services.sandboxes, desk.caller
        sandbox = (
            sandboxes.shell()
            if kind == "shell"
            else sandboxes.browser(desk.services.web.permit(caller), caller.account)
        )
        desk.sandboxes[kind] = await desk.cleanup.enter_async_context(_billed(desk, kind, sandbox))
    return desk.sandboxes[kind]


@asynccontextmanager
async def _billed(
    desk: Desk, kind: str, sandbox: AbstractAsyncContextManager[Any]
) -> AsyncIterator[Any]:
    settings, spending = desk.services.settings.sandbox, desk.budget.spending
    hourly = to_micro(getattr(settings, f"{kind}_usd_per_hour"))
    longest = min(settings.max_seconds, desk.deadline - asyncio.get_running_loop().time())
    most = math.ceil(hourly * math.ceil(longest) / 3600)
    charge_id = f"{desk.job.id}:{kind}:{desk.lease.run.attempts}"
    hold = await desk.budget.reserve(charge_id, most, most)
    started, was_opened = time.monotonic(), False
    try:
        async with sandbox as opened:
            was_opened = True
            yield opened
    finally:
        if was_opened:
            cost = math.ceil(hourly * (time.monotonic() - started) / 3600)
            await spending.settle(hold, min(cost, most), kind=kind)
        else:
            await spending.release(hold)
