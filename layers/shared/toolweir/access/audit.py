"""Checks that a balance is the sum of its ledger, even while the account is in use."""

from dataclasses import dataclass, replace

from toolweir.access.accounts import Standing, dollars
from toolweir.access.gate import Access
from toolweir.access.ledger import Entry, entries, microseconds

# A row is stamped before it is committed, so only rows older than this are sure to be all there.
_SETTLING_SECONDS = 300
_TRIES = 50


@dataclass(frozen=True)
class Audit:
    account: str
    rows: int = 0
    movements: int = 0
    total: int = 0
    problem: str | None = None

    def plus(self, entry: Entry) -> "Audit":
        movements = self.movements + (entry.amount != 0)
        return Audit(self.account, self.rows + 1, movements, self.total + entry.amount)


async def audit(access: Access, account: str) -> Audit:
    store = access.store
    recent = store.now() - _SETTLING_SECONDS
    old = Audit(account)
    async for entry in entries(store, account, before=recent):
        old = old.plus(entry)
    for _ in range(_TRIES):
        standing, read_at = await access.accounts.standing(account), microseconds(store.now())
        everything = until_read = old
        async for entry in entries(store, account, since=recent):
            everything = everything.plus(entry)
            if entry.at_us <= read_at:
                until_read = until_read.plus(entry)
        if (await access.accounts.standing(account)).movements == standing.movements:
            return _judged(everything, standing)
        if until_read.movements == standing.movements:
            return _judged(until_read, standing)
    return replace(old, problem="its rows and its balance never lined up; try when it is quieter")


def _judged(found: Audit, standing: Standing) -> Audit:
    problem = None
    if found.total != standing.balance:
        problem = (
            f"the balance is {dollars(standing.balance)} "
            f"but the ledger sums to {dollars(found.total)}"
        )
    elif found.movements != standing.movements:
        problem = f"the balance changed {standing.movements} times but has {found.movements} rows"
    elif not 0 <= standing.available <= standing.balance:
        problem = f"{dollars(standing.available)} is free of {dollars(standing.balance)}"
    return replace(found, problem=problem)
