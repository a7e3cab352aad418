"""The browser Lambda: joins an AgentCore session over CDP, does one action, and leaves."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from playwright.async_api import BrowserContext, Error, async_playwright

from toolweir.access.accounts import Standing
from toolweir.access.caller import Caller, Labels
from toolweir.access.keys import Key
from toolweir.access.rules import Rules
from toolweir.agents.sandboxes.agentcore import SERVICE
from toolweir.agents.sandboxes.agentcore_browser import Order
from toolweir.agents.sandboxes.base import PageView, SandboxFailed
from toolweir.agents.sandboxes.checkpoint import Checkpoint
from toolweir.agents.sandboxes.driver import Driver
from toolweir.fetch.dialler import Dialler
from toolweir.fetch.urls import Permit, Target
from toolweir.settings.root import Settings

_CONNECT_MS = 20_000
_FREEZE_SECONDS = 3

log = logging.getLogger(__name__)


def handle(settings: Settings, event: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return asdict(asyncio.run(_carry_out(settings, Order.model_validate(event))))
    except SandboxFailed as failure:
        return {"error": failure.code, "message": str(failure)}


async def _carry_out(settings: Settings, order: Order) -> PageView:
    endpoint = order.stream_endpoint
    async with async_playwright() as playwright:
        try:
            browser = await playwright.chromium.connect_over_cdp(
                endpoint, headers=_signed_headers(endpoint), timeout=_CONNECT_MS
            )
        except Error as error:
            log.warning("could not join the browser: %s", error.message.partition("\n")[0])
            raise SandboxFailed("sandbox_failed", "The browser could not be reached.") from None
        checkpoint = Checkpoint(_vetting(settings, order.account))
        await checkpoint.install(browser)
        session = await browser.new_browser_cdp_session()
        await session.send("Browser.setDownloadBehavior", {"behavior": "deny"})
        context = browser.contexts[0]
        driver = Driver(context, checkpoint, settings.sandbox)
        await _set_state(context, "active")
        try:
            return await driver.act(order.action, order.target, order.text)
        finally:
            # Until the next action nobody vets requests, so the page must not run.
            await _set_state(context, "frozen")


def _signed_headers(endpoint: str) -> dict[str, str]:
    aws = boto3.Session()
    credentials = aws.get_credentials()
    assert credentials, "a Lambda always has its role's"
    request = AWSRequest("GET", "http" + endpoint.removeprefix("ws"))
    SigV4Auth(credentials.get_frozen_credentials(), SERVICE, aws.region_name).add_auth(request)
    return dict(request.headers.items())


def _vetting(settings: Settings, account: str) -> Permit:
    rules, dialler = Rules(settings.rules), Dialler(settings.fetch.allow)
    # Rules look only at the account, and this function cannot read the store.
    caller = Caller(Key("", account, "l4_browser"), Labels(), Standing(account))
    guarded: dict[tuple[str, int], asyncio.Task[None]] = {}

    async def guard(host: str, port: int) -> None:
        _, writer = await dialler.open(host, port)
        writer.close()

    async def vet(target: Target) -> None:
        rules.check(caller, "browser", target.url)
        endpoint = (target.host, target.port)
        if endpoint not in guarded:
            guarded[endpoint] = asyncio.create_task(guard(*endpoint))
        await guarded[endpoint]

    return vet


async def _set_state(context: BrowserContext, state: str) -> None:
    for page in context.pages:
        with suppress(Error, TimeoutError):
            async with asyncio.timeout(_FREEZE_SECONDS):
                session = await context.new_cdp_session(page)
                await session.send("Page.setWebLifecycleState", {"state": state})
