"""Opening a hold: one transaction, tried again with less where a limit has less room."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from toolweir.access.accounts import account_key
from toolweir.access.budgets import BUSY_RETRY_SECONDS, Budget
from toolweir.access.caller import Caller
from toolweir.access.claims import Claim
from toolweir.access.tally import Tally
from toolweir.errors import ApiError
from toolweir.store.base import Compare, ConditionFailed, Item, ItemKey, Store


@dataclass
class Reserving:
    store: Store
    caller: Caller
    name: str
    want: int
    least: int
    budgets: Sequence[Budget]
    # The account's places for work in flight, if the hold takes one.
    places: int | None
    lapses_at: int
    replacing: Claim | None
    # The most that each limit which has refused would allow.
    _rooms: dict[ItemKey, int] = field(default_factory=dict)

    async def open(self) -> Claim:
        account, standing = account_key(self.caller.account), self.caller.standing
        # Where the balance was just seen to be short of the wish, ask for that much at once.
        guessing = (
            standing.metered and not self.replacing and self.least <= standing.available < self.want
        )
        if guessing:
            self._rooms[account] = standing.available
        while True:
            claim = self._claim()
            tally = self._tally(claim)
            if guessing:
                tally.require(account, Compare("available", "<=", self._rooms[account]))
                guessing = False
            try:
                await self.store.write(*claim.opening(self.replacing), *tally.writes())
                return claim
            except ConditionFailed as refusal:
                self._learn(refusal.failed, claim, tally)

    def _claim(self) -> Claim:
        return Claim(
            account=self.caller.account,
            name=self.name,
            token=secrets.token_hex(8),
            amount=min([self.want, *self._rooms.values()]),
            metered=self.caller.standing.metered,
            slot=self.places is not None,
            budgets=tuple((*budget.key, budget.expires_at) for budget in self.budgets),
            lapses_at=self.lapses_at,
        )

    def _tally(self, claim: Claim) -> Tally:
        tally, account = Tally(), account_key(claim.account)
        if self.replacing:
            self.replacing.count(tally, -1)
        claim.count(tally, +1)
        tally.require(account, Compare("suspended", "==", False))
        if not claim.metered:
            tally.require(account, Compare("credited", "==", False))
        tally.keep_positive(account, "available")
        if self.places is not None:
            tally.keep_at_most(account, "in_flight", self.places)
        for budget in self.budgets:
            tally.keep_at_most(budget.key, "committed", budget.limit)
        return tally

    def _learn(self, failed: Mapping[ItemKey, Item | None], claim: Claim, tally: Tally) -> None:
        """Sets up the next try, or raises if none can succeed."""
        if claim.key in failed:
            self.replacing = Claim.read(failed[claim.key])
            self._rooms.clear()
            return
        if (account := account_key(claim.account)) in failed:
            self._learn_account(failed[account], tally)
        for budget in self.budgets:
            if budget.key in failed:
                already_held = claim.amount - tally.change(budget.key, "committed")
                self._rooms[budget.key] = budget.room(failed[budget.key]) + already_held
                if self._rooms[budget.key] < self.least:
                    raise budget.refusal(failed[budget.key], self.least, self.store.now())

    def _learn_account(self, item: Item | None, tally: Tally) -> None:
        account, standing = account_key(self.caller.account), self.caller.standing
        standing.learn(item)
        standing.refuse_if_suspended()
        takes_place = tally.change(account, "in_flight") > 0
        if self.places is not None and takes_place and standing.in_flight >= self.places:
            raise ApiError(
                "rate_limit_exceeded",
                f"This account may have {self.places} chats, streams and runs going at once.",
                {"limit": "in_flight"},
                retry_after=BUSY_RETRY_SECONDS,
            )
        if standing.metered:
            already_held = self.replacing.funds if self.replacing else 0
            self._rooms[account] = standing.available + already_held
            if self._rooms[account] < self.least:
                raise standing.cannot_pay(self.least)
