"""What one agent works with, shared by its loop and its tools."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from toolweir.access.caller import Caller
from toolweir.agents.budget import Budget
from toolweir.agents.events import Emit
from toolweir.agents.job import Job
from toolweir.agents.provenance import Provenance
from toolweir.agents.runs.lease import Lease
from toolweir.agents.services import Services


@dataclass
class Desk:
    services: Services
    job: Job
    caller: Caller
    lease: Lease
    budget: Budget
    provenance: Provenance
    emit: Emit
    # On the event loop's clock. Tools stop at `wrap_up_at`, which leaves time for an answer.
    wrap_up_at: float
    deadline: float
    cleanup: AsyncExitStack
    sandboxes: dict[str, Any] = field(default_factory=dict)
    sandbox_turn: asyncio.Lock = field(default_factory=asyncio.Lock)
