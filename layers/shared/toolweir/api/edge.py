"""What every request passes through: the trace id, shared headers and the error envelope."""

import uuid
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolweir import telemetry
from toolweir.api.messages import error_reply, label_header
from toolweir.errors import as_api_error
from toolweir.gateway import Gateway

_SCOPE_KEY = "toolweir"


@dataclass(slots=True)
class Exchange:
    """One request's share of the gateway. `headers` go on its reply, even a failure."""

    gateway: Gateway
    trace_id: str
    headers: dict[str, str] = field(default_factory=dict)


def exchange_of(request: Request) -> Exchange:
    exchange: Exchange = request.scope[_SCOPE_KEY]
    return exchange


def gateway_of(request: Request) -> Gateway:
    return exchange_of(request).gateway


class Edge:
    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self.app = app
        self.gateway = gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        exchange = scope[_SCOPE_KEY] = Exchange(self.gateway, uuid.uuid4().hex)
        started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                shared = {**exchange.headers, "x-codai-trace-id": exchange.trace_id}
                message["headers"] = [
                    *message.get("headers", ()),
                    *((name.lower().encode(), text.encode()) for name, text in shared.items()),
                ]
            await send(message)

        try:
            request_id = label_header(Headers(scope=scope), "x-request-id")
            exchange.trace_id = request_id or exchange.trace_id
            telemetry.trace_id.set(exchange.trace_id)
            await self.app(scope, receive, send_with_headers)
        except ClientDisconnect:
            return
        except Exception as error:
            if started:
                raise
            await error_reply(as_api_error(error))(scope, receive, send_with_headers)
