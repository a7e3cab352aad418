"""Streamed chats that each spawn four children, on `toolweir serve`: alone, then many at once."""

import argparse
import asyncio
import json
import os
import statistics
import tempfile
import time
import uuid
from pathlib import Path

import httpx
import uvloop

from benchmarks.report import table
from benchmarks.side_by_side import servers
from benchmarks.side_by_side.client import client_of
from benchmarks.side_by_side.servers import Server, running
from tests.support.gateways import Operator
from tests.support.upstream import (
    TOOLS_ON,
    Asked,
    Say,
    Upstream,
    calls,
    chat_body,
    data_frames,
    deltas,
    spawn,
    streamed_text,
)

CHILDREN = 4
CHILD_SECONDS = 1
CHILD_WORDS = 10
LONE_CHATS = 20
# The parent's two turns and each child's one, at the scripted 15 tokens.
CHAT_TOKENS = (2 + CHILDREN) * 15


def tasks_of(chat: str) -> list[str]:
    return [f"{chat}/{child}" for child in range(CHILDREN)]


def answer_to(task: str) -> str:
    """Every word names its chat, child and place, so one that is lost or astray shows."""
    return " ".join(f"{task}/{word}" for word in range(CHILD_WORDS))


def script(asked: Asked) -> Say:
    if asked.is_child:
        return Say(answer_to(asked.task), seconds=CHILD_SECONDS)
    if asked.results:
        return Say("\n".join(asked.results))
    return calls(*map(spawn, tasks_of(asked.task)))


def is_intact(chat: str, response: httpx.Response) -> bool:
    if not response.text.endswith("data: [DONE]\n\n"):
        return False
    frames, tasks = data_frames(response), tasks_of(chat)
    events = [delta["codai"] for delta in deltas(frames) if "codai" in delta]
    started = {e["id"]: e["task"] for e in events if e["event"] == "subagent_started"}
    done = {e["id"]: e["preview"] for e in events if e["event"] == "subagent_done"}
    results = (f"SUB-AGENT[researcher] RESULT:\n{answer_to(task)}" for task in tasks)
    return (
        streamed_text(response) == "\n".join(results)
        and len(events) == 2 * CHILDREN
        and sorted(started.values()) == tasks
        and done == {call: answer_to(task) for call, task in started.items()}
        and len({frame["id"] for frame in frames}) == 1
        and frames[-1]["usage"]["total_tokens"] == CHAT_TOKENS
    )


async def fan_out(server: Server) -> tuple[float, bool]:
    """The seconds that one chat took, and whether it came whole."""
    chat = uuid.uuid4().hex[:12]
    async with client_of(server) as client:
        started = time.perf_counter()
        body = chat_body(chat, stream=True)
        response = await client.post("/chat/completions", json=body, headers=TOOLS_ON)
        seconds = time.perf_counter() - started
    if not (intact := is_intact(chat, response)):
        print(f"chat {chat}: {response.status_code} {json.dumps(response.text[-600:])}")
    return seconds, intact


async def alone(server: Server) -> int:
    """Returns the number of faulty chats, as `together` does."""
    seconds, intact = zip(*[await fan_out(server) for _ in range(1 + LONE_CHATS)], strict=True)
    first, *later = seconds
    table(
        f"{CHILDREN} children of {CHILD_SECONDS} s: seconds for the whole chat, "
        f"at a load of {os.getloadavg()[0]:.1f}",
        ["First after start", f"Median of the next {LONE_CHATS}", "Slowest of those"],
        [[first, statistics.median(later), max(later)]],
    )
    return intact.count(False)


async def together(server: Server, upstream: Upstream, chats: int, rounds: int) -> int:
    rows, faulty = [], 0
    for number in range(1, rounds + 1):
        cpu_before = server.cpu_seconds()
        outcomes = await asyncio.gather(*(fan_out(server) for _ in range(chats)))
        seconds, intact = zip(*outcomes, strict=True)
        cpu_ms = (server.cpu_seconds() - cpu_before) * 1000 / chats
        figures = (statistics.median(seconds), max(seconds), cpu_ms, server.resident_mb())
        rows.append([number, sum(intact), *(f"{figure:.1f}" for figure in figures)])
        faulty += intact.count(False)
        upstream.asked.clear()
        upstream.requests.clear()
    table(
        f"{chats} streamed fan-outs at once, at a load of {os.getloadavg()[0]:.1f}",
        ["Round", "Intact", "Median (s)", "Slowest (s)", "CPU per chat (ms)", "Resident (MB)"],
        rows,
    )
    return faulty


async def main(chats: int, rounds: int) -> int:
    with tempfile.TemporaryDirectory() as folder, Upstream().running() as upstream:
        upstream.script = script
        operator = Operator(Path(folder), **upstream.settings(), **servers.ROOMY)
        with running(servers.toolweir(operator)) as server:
            faulty = await alone(server) + await together(server, upstream, chats, rounds)
        calls_made = (1 + LONE_CHATS + chats * rounds) * (2 + CHILDREN)
        charges = servers.ledger_rows(operator)
    print(f"\n{faulty} faulty chats; {charges:,} charges in the ledger for {calls_made:,} calls")
    return int(faulty > 0 or charges != calls_made)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chats", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    raise SystemExit(uvloop.run(main(arguments.chats, arguments.rounds)))
