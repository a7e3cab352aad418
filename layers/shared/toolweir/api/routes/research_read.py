"""`GET /v1/research/{id}`."""

from fastapi import APIRouter, Request, Response

from toolweir.agents.research.views import ResearchJob, own_research_job
from toolweir.api.auth import authenticate
from toolweir.api.documented import Documented
from toolweir.api.edge import gateway_of
from toolweir.api.messages import json_reply

router = APIRouter()


@router.get("/v1/research/{id}")
@Documented({200: ResearchJob})
async def get_research(request: Request) -> Response:
    """Reads a research job."""
    runs, caller = gateway_of(request).runs, await authenticate(request)
    return json_reply(await own_research_job(runs, caller.account, request.path_params["id"]))
