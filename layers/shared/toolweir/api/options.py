"""The `x-codai-*` request headers."""

from starlette.requests import Request

from toolweir.api.edge import gateway_of
from toolweir.api.messages import label_header
from toolweir.errors import invalid_fields
from toolweir.money import lowered_ceiling

MAX_COST = "x-codai-max-cost-usd"
IDEMPOTENCY_KEY = "idempotency-key"
DISABLE_SUBAGENTS = "x-codai-disable-subagents"
AGENT_HEADERS = {
    MAX_COST: "Lowers the cost ceiling for this request.",
    IDEMPOTENCY_KEY: "A repeat gets the first request's run, and costs nothing more.",
    DISABLE_SUBAGENTS: "1 removes spawn_agent and delegate_to_model.",
}
_ON, _OFF = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


def is_on(request: Request, name: str) -> bool:
    value = request.headers.get(name, "").strip().lower()
    if value not in _ON + _OFF:
        raise invalid_fields({name: "must be 1 or 0"})
    return value in _ON


def ceiling_of(request: Request) -> int:
    """In micro-dollars."""
    most = gateway_of(request).settings.agents.cost_ceiling_usd
    return lowered_ceiling(most, request.headers.get(MAX_COST, ""), MAX_COST)


def idempotency_key(request: Request) -> str | None:
    return label_header(request.headers, IDEMPOTENCY_KEY)
