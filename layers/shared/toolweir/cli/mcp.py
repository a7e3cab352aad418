"""`toolweir mcp`: the tools for an MCP client that starts this process."""

import signal
import sys
from argparse import ArgumentParser, Namespace

from mcp.server.stdio import stdio_server

from toolweir.api.mcp.server import server_for
from toolweir.cli.terminal import warn
from toolweir.gateway import Gateway
from toolweir.money import lowered_ceiling


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-cost", metavar="USD", default="", help="lower each research job's cost ceiling"
    )


async def run(gateway: Gateway, arguments: Namespace) -> None:
    most = gateway.settings.agents.cost_ceiling_usd
    ceiling = lowered_ceiling(most, arguments.max_cost, "--max-cost")
    server = server_for(gateway, await gateway.access.operator(), ceiling)
    if sys.stdin.isatty():
        warn("This command is for an MCP client to start. It waits for messages; Ctrl-C ends it.")
        # A read from the terminal cannot be cancelled, so the usual orderly stop would hang.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    async with stdio_server() as (messages, replies):
        await server.run(messages, replies, server.create_initialization_options())
