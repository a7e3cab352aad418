"""The parts of the gateway that agents use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from toolweir.access.gate import Access
    from toolweir.agents.dispatch import Dispatcher
    from toolweir.agents.runs.records import Runs
    from toolweir.agents.sandboxes.choice import Sandboxes
    from toolweir.agents.web import WebTools
    from toolweir.models.catalog import Catalog
    from toolweir.models.upstream import Upstream
    from toolweir.settings.root import Settings


class Services(Protocol):
    settings: Settings

    @property
    def access(self) -> Access: ...
    @property
    def catalog(self) -> Catalog: ...
    @property
    def dispatcher(self) -> Dispatcher: ...
    @property
    def runs(self) -> Runs: ...
    @property
    def sandboxes(self) -> Sandboxes: ...
    @property
    def upstream(self) -> Upstream: ...
    @property
    def web(self) -> WebTools: ...
