"""A model that does as its prompt says, whatever the order of calls from many processes."""

import asyncio
import json
import random
import re
import threading
import uuid
from collections import Counter, defaultdict

from starlette.responses import Response, StreamingResponse

from tests.support.servers import Site

# Too random to compress into a DynamoDB item.
LARGE = random.Random(0).randbytes(400_000).hex()


class ObedientModel(Site):
    """Prompts: `spawn: A; B`, `fetch: URL`, `hold NAME`, `large`, `fail`; others are echoed."""

    def __init__(self):
        super().__init__()
        self.pages["/v1/chat/completions"] = self._complete
        self.asked = Counter()
        self.results = []
        self.held = Counter()
        self.released = defaultdict(threading.Event)
        self.frame_seconds = 0
        prices = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 4, "context_tokens": 2_000_000}
        self.settings = {
            "providers": {"main": {"base_url": f"{self.url}/v1"}},
            "models": {"codai": {"model": "obedient", **prices}},
        }

    async def _complete(self, request):
        body = await request.json()
        last = body["messages"][-1]
        if last["role"] == "tool":
            self.results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
            deltas = [{"content": "Done."}]
        else:
            self.asked[prompt := last["content"]] += 1
            if prompt == "fail":
                return Response('{"error": {"message": "no"}}', 400)
            if prompt.startswith("hold"):
                await self._hold(prompt, request)
            deltas = _deltas(prompt)
        return StreamingResponse(self._frames(deltas), media_type="text/event-stream")

    async def _hold(self, prompt, request):
        self.held[prompt] += 1
        while not self.released[prompt].is_set() and not await request.is_disconnected():
            await asyncio.sleep(0.02)
        self.held[prompt] -= 1

    async def _frames(self, deltas):
        finish = "tool_calls" if "tool_calls" in deltas[0] else "stop"
        for delta in deltas:
            yield _frame(choices=[{"index": 0, "delta": delta}])
            await asyncio.sleep(self.frame_seconds)
        yield _frame(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
        yield _frame(choices=[], usage={"prompt_tokens": 100, "completion_tokens": 10})
        yield "data: [DONE]\n\n"


def _deltas(prompt):
    verb, _, rest = prompt.partition(": ")
    if verb == "spawn" or "spawn_agent" in verb:
        return _calls("spawn_agent", [{"role": "scout", "task": t} for t in rest.split("; ")])
    if verb == "fetch":
        return _calls("browser_fetch", [{"url": rest}])
    pieces = re.findall(".{1,50000}", LARGE) if prompt == "large" else ["You said: ", prompt]
    return [{"content": piece} for piece in pieces]


def _calls(name, arguments):
    calls = [
        {
            "index": index,
            "id": f"call_{uuid.uuid4().hex}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(each)},
        }
        for index, each in enumerate(arguments)
    ]
    return [{"tool_calls": calls}]


def _frame(**fields):
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "obedient"}
    return f"data: {json.dumps(chunk | fields)}\n\n"
