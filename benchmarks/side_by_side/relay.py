"""The least that a gateway on FastAPI and httpx can do: it passes bytes on and reads none."""

import os

import httpx
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

app = FastAPI()
client = httpx.AsyncClient(base_url=os.environ["UPSTREAM_URL"], timeout=120)


@app.post("/v1/chat/completions")
async def relay(request: Request) -> Response:
    asked = client.build_request("POST", "/chat/completions", content=await request.body())
    reply = await client.send(asked, stream=True)
    kind = reply.headers["content-type"]
    if kind == "text/event-stream":
        return StreamingResponse(reply.aiter_raw(), reply.status_code, media_type=kind)
    return Response(await reply.aread(), reply.status_code, media_type=kind)
