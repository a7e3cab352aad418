"""`[billing]`, `[limits]`, `[admin]` and `[[rules]]`."""

from decimal import Decimal

from toolweir.settings.base import Section, Usd


class BillingSettings(Section):
    prepaid: bool = False
    markup_percent: Usd = Decimal(0)


class LimitSettings(Section):
    per_account: bool = True


class AdminSettings(Section):
    pass


class Rule(Section):
    id: str | None = None
