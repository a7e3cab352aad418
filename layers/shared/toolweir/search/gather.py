"""Asks the sources and verifies their best leads, all at once and under one deadline."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from toolweir.errors import ApiError
from toolweir.fetch.service import Fetcher
from toolweir.fetch.urls import parse_url
from toolweir.search import verify
from toolweir.search.addresses import without_tracking
from toolweir.search.candidate import Candidate, SourceFailed
from toolweir.search.duplicates import Finding, distinct
from toolweir.search.filters import passes_domains
from toolweir.search.fuse import Lead, Leads
from toolweir.search.query import Query
from toolweir.search.verify import Allows, Dropped, Verified

log = logging.getLogger(__name__)

# Shares of a search's time. The sources end early enough for their pages to be read; a slow page
# is waited for only so long once others can take its place; the rest is for ranking.
_SOURCES_SHARE = 0.66
_PATIENCE_SHARE = 0.55
_VERIFY_SHARE = 0.88
# Once the best are verified, the spares get this long to finish and compete with them.
_SPARES_SECONDS = 0.15
_READS_PER_WANTED = 2


class Asked(NamedTuple):
    weight: float
    ask: Callable[[float], Awaitable[Sequence[Candidate]]]


@dataclass
class Gathered:
    # In the sources' fused order.
    findings: list[Finding] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)
    # Leads that could have been results, had their pages answered in time.
    unchecked: int = 0


class _Check(NamedTuple):
    task: asyncio.Task[Verified | None]
    started: float


class Gathering:
    """Keeps the best `pool` leads under check, and ends when the best `needed` are verified."""

    def __init__(
        self, query: Query, fetcher: Fetcher, allows: Allows, *, needed: int, pool: int
    ) -> None:
        self._query = query
        self._fetcher = fetcher
        self._allows = allows
        self._needed = needed
        self._pool = pool
        self._leads = Leads()
        self._checks: dict[Lead, _Check] = {}
        self._outcome = Gathered()

    async def run(self, sources: Mapping[str, Asked], started: float, seconds: float) -> Gathered:
        deadline = started + seconds * _VERIFY_SHARE
        sources_seconds = started + seconds * _SOURCES_SHARE - time.monotonic()
        asking = [
            asyncio.create_task(self._ask(name, source, sources_seconds))
            for name, source in sources.items()
        ]
        try:
            while (now := time.monotonic()) < deadline:
                self._start_checks(deadline)
                running = [task for task in (*asking, *self._tasks()) if not task.done()]
                if not running:
                    break
                until = deadline
                if all(task.done() for task in asking) and len(self._findings()) >= self._needed:
                    if rivals := self._rivals():
                        until = max(check.started for check in rivals) + seconds * _PATIENCE_SHARE
                    else:
                        until = deadline = min(deadline, now + _SPARES_SECONDS)
                    if until <= now:
                        break
                timeout = min(until, deadline) - now
                await asyncio.wait(running, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            self._outcome.findings = self._findings()
            self._outcome.unchecked = len(self._rivals())
            return self._outcome
        finally:
            unfinished: list[asyncio.Task[Any]] = [*asking, *self._tasks()]
            for task in unfinished:
                task.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)

    async def _ask(self, name: str, source: Asked, seconds: float) -> None:
        try:
            # A little longer than the source's own limit, so that it records its own timeout.
            async with asyncio.timeout(seconds * 1.05):
                candidates = await source.ask(seconds)
        except SourceFailed as failure:
            self._outcome.failures[name] = failure.reason
        except TimeoutError:
            self._outcome.failures[name] = "timeout"
        except Exception:
            log.exception("The source %s broke", name)
            self._outcome.failures[name] = "error"
        else:
            admitted = [found for claim in candidates if (found := self._admit(claim))]
            self._leads.add(name, source.weight, admitted[: self._query.wanted])

    def _admit(self, claim: Candidate) -> Candidate | None:
        """Drops what its address alone rules out, before anything is downloaded."""
        try:
            url = without_tracking(parse_url(claim.url).url)
        except ApiError:
            self._outcome.dropped[verify.UNREADABLE] += 1
            return None
        if not passes_domains(self._query, url):
            self._outcome.dropped[verify.BY_DOMAIN] += 1
        elif not self._allows(url):
            self._outcome.dropped[verify.BY_RULES] += 1
        else:
            return replace(claim, url=url)
        return None

    def _start_checks(self, deadline: float) -> None:
        """Each lead that is dropped or folded makes room for the next."""
        spent = set(self._checks) - {lead for lead in self._checks if self._is_running(lead)}
        room = self._pool + len(spent) - len(self._findings())
        for lead in self._leads.best_first()[:room]:
            if len(self._checks) >= self._query.wanted * _READS_PER_WANTED:
                return
            if lead not in self._checks:
                now = time.monotonic()
                task = asyncio.create_task(self._check(lead.candidate, deadline - now))
                self._checks[lead] = _Check(task, now)

    async def _check(self, claim: Candidate, seconds: float) -> Verified | None:
        try:
            # The download outlasts the deadline, so that a slow page counts as unchecked.
            return await verify.verify(claim, self._query, self._fetcher, self._allows, seconds + 1)
        except Dropped as dropped:
            self._outcome.dropped[dropped.note] += 1
        except ApiError:
            raise
        except Exception:
            log.exception("A page from %s could not be checked", claim.source)
            self._outcome.dropped[verify.UNREADABLE] += 1
        return None

    def _findings(self, leads: Sequence[Lead] | None = None) -> list[Finding]:
        return distinct(
            (lead, page)
            for lead in (self._leads.best_first() if leads is None else leads)
            if lead in self._checks
            and not self._is_running(lead)
            and (page := self._checks[lead].task.result())
        )

    def _rivals(self) -> list[_Check]:
        """The running checks of leads that fewer than `needed` verified pages outrank."""
        leads = self._leads.best_first()
        return [
            self._checks[lead]
            for place, lead in enumerate(leads)
            if self._is_running(lead) and len(self._findings(leads[:place])) < self._needed
        ]

    def _is_running(self, lead: Lead) -> bool:
        return lead in self._checks and not self._checks[lead].task.done()

    def _tasks(self) -> list[asyncio.Task[Verified | None]]:
        return [check.task for check in self._checks.values()]
