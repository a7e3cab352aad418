"""The scripted upstream, in a process of its own. The user's message names the script."""

import asyncio
from typing import NamedTuple

import orjson
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

MODEL = "gpt-4o-mini"


class Script(NamedTuple):
    words: int
    # After each word. With none, the whole stream is written without a pause.
    pause_seconds: float = 0

    @property
    def pieces(self) -> list[str]:
        return [f" word{number}" for number in range(self.words)]


SCRIPTS = {
    "paced": Script(100, 0.02),
    "burst": Script(100),
    "plain": Script(100),
    "one word": Script(1, 0.005),
}


def _reply(kind: str, **fields: object) -> bytes:
    heading = {"id": "chatcmpl-1", "object": kind, "created": 1, "model": MODEL}
    return orjson.dumps(heading | fields)


def _frame(**fields: object) -> bytes:
    return b"data: " + _reply("chat.completion.chunk", **fields) + b"\n\n"


def _choices(finish_reason: str | None, **fields: object) -> list[object]:
    return [{"index": 0, **fields, "logprobs": None, "finish_reason": finish_reason}]


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["method"] == "GET":
        # LiteLLM asks for the list of models when it starts.
        listing = orjson.dumps({"object": "list", "data": [{"id": MODEL, "object": "model"}]})
        await Response(listing, media_type="application/json")(scope, receive, send)
        return
    asked = await Request(scope, receive).json()
    script = SCRIPTS[asked["messages"][-1]["content"]]
    usage = {"prompt_tokens": 9, "completion_tokens": script.words}
    usage["total_tokens"] = sum(usage.values())
    if not asked.get("stream"):
        message = {"role": "assistant", "content": "".join(script.pieces)}
        whole = _reply("chat.completion", choices=_choices("stop", message=message), usage=usage)
        await Response(whole, media_type="application/json")(scope, receive, send)
        return

    headers = [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    for position, piece in enumerate(script.pieces):
        delta = {"content": piece} if position else {"role": "assistant", "content": piece}
        frame = _frame(choices=_choices(None, delta=delta))
        await send({"type": "http.response.body", "body": frame, "more_body": True})
        if script.pause_seconds:
            await asyncio.sleep(script.pause_seconds)
    ending = _frame(choices=_choices("stop", delta={})) + _frame(choices=[], usage=usage)
    await send({"type": "http.response.body", "body": ending + b"data: [DONE]\n\n"})
