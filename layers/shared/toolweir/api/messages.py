"""Reading requests and writing JSON replies.

Routes read their own bodies, so that the key is judged first, the size before parsing,
and a missing `Content-Type` does no harm.
"""

import codecs
from collections.abc import Mapping
from typing import Any

import orjson
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response

from toolweir.errors import ApiError, invalid_fields
from toolweir.wire import Parsed, ReplyBody, parse

MAX_LABEL_CHARS = 128
# Below the depth that orjson will write back.
MAX_JSON_DEPTH = 128
_DEPTH_PADDING = 254 - MAX_JSON_DEPTH


async def read_json(request: Request) -> dict[str, Any]:
    limit = request.scope["toolweir"].gateway.settings.server.max_body_bytes
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise _too_large(limit)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise _too_large(limit)
    try:
        fields = orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise invalid_fields({"body": f"is not valid UTF-8 JSON ({error})"}) from None
    if not isinstance(fields, dict):
        raise invalid_fields({"body": "must be a JSON object"})
    if body.count(b"[") + body.count(b"{") > MAX_JSON_DEPTH and _too_deep(fields):
        raise invalid_fields({"body": f"is nested more than {MAX_JSON_DEPTH} deep"})
    return fields


async def read_body(request: Request, model: type[Parsed]) -> Parsed:
    return parse(model, await read_json(request))


def read_query(request: Request, model: type[Parsed]) -> Parsed:
    given = {name: text.strip() for name, text in request.query_params.items()}
    return parse(model, {name: text for name, text in given.items() if text})


def label_header(headers: Headers, name: str) -> str | None:
    """A caller's own id for something. It is echoed and stored, so it is kept short and plain."""
    label = headers.get(name, "").strip()
    if len(label) > MAX_LABEL_CHARS or not (label.isascii() and label.isprintable()):
        raise invalid_fields({name: f"must be at most {MAX_LABEL_CHARS} ASCII characters"})
    return label or None


def json_reply(
    body: ReplyBody | Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    fields = body.to_wire() if isinstance(body, ReplyBody) else body
    return Response(orjson.dumps(fields), status, headers, "application/json")


def error_reply(error: ApiError, headers: Mapping[str, str] | None = None) -> Response:
    reply = json_reply(error.envelope(), error.status, headers)
    if error.retry_after is not None:
        reply.headers["retry-after"] = str(error.retry_after)
    if error.status == 401:
        reply.headers["www-authenticate"] = "Bearer"
    return reply


def _too_large(limit: int) -> ApiError:
    return ApiError("payload_too_large", f"The body is over {limit:,} bytes.", {"limit": limit})


def _too_deep(value: Any) -> bool:
    """Lets orjson's own depth limit do the walk, which is far quicker than Python's."""
    for _ in range(_DEPTH_PADDING):
        value = [value]
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return True
    return False
