"""The way in: from a bearer key to a caller that may use the gateway."""

import asyncio
from contextlib import AbstractAsyncContextManager

from toolweir.access.accounts import Accounts, Standing
from toolweir.access.caller import Caller, Labels
from toolweir.access.claims import shard_of
from toolweir.access.keys import OPERATOR, Key, Keys
from toolweir.access.leases import Leases
from toolweir.access.limiter import Ticket
from toolweir.access.meter import Meter
from toolweir.access.quotas import Quota, quota
from toolweir.access.rules import Rules
from toolweir.access.spending import Spending
from toolweir.settings.root import Settings
from toolweir.store.base import Store


class Access:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        self.keys = Keys(store)
        self.accounts = Accounts(store, settings.billing.prepaid)
        self.rules = Rules(settings.rules)
        self.leases = Leases(store)
        self.spending = Spending(settings, store, self.leases)
        self.meter = Meter(settings.billing, store, self.spending)

    async def identify(self, secret: str) -> Key:
        return await self.keys.identify(secret)

    async def admit(
        self, key: Key, labels: Labels, headers: dict[str, str] | None = None
    ) -> Caller:
        """One round trip. The limiter's `headers` are filled in even if it refuses."""
        headers = {} if headers is None else headers
        ticket = Ticket(self.store, key, headers)
        _, _, standing = await asyncio.gather(
            ticket.take(), self.keys.note_use(key), self._standing(key)
        )
        if standing.suspended:
            await ticket.give_back()
        standing.refuse_if_suspended()
        return Caller(key, labels, standing, headers, ticket)

    async def resume(self, key_id: str, labels: Labels) -> Caller:
        """For work that was admitted earlier, perhaps by another process."""
        if key_id == OPERATOR.id:
            return Caller(OPERATOR, labels, Standing(OPERATOR.account))
        key = self.keys.in_force(await self.keys.get(key_id))
        standing = await self._standing(key)
        standing.refuse_if_suspended()
        return Caller(key, labels, standing)

    async def operator(self) -> Caller:
        """The terminal: never charged or limited, but bound by the rules and by a ceiling."""
        return await self.resume(OPERATOR.id, Labels())

    def quota(self, caller: Caller) -> AbstractAsyncContextManager[Quota]:
        return quota(self.settings.limits, self.store, caller)

    async def sweep(self) -> None:
        await self.leases.sweep()

    async def close(self) -> None:
        await self.leases.close()

    async def _standing(self, key: Key) -> Standing:
        standing, turn_calls, any_lapsed = await asyncio.gather(
            self.accounts.standing(key.account),
            self.meter.turn_calls_used(key),
            self.leases.free_lapsed(shard_of(key.account)),
        )
        if any_lapsed:
            standing = await self.accounts.standing(key.account)
        standing.used |= turn_calls
        return standing
