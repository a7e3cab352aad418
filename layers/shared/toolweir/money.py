"""Money is integer micro-dollars; decimal dollars appear only where people read or write."""

import math
from decimal import Decimal, InvalidOperation

from toolweir.errors import invalid_fields

MICRO_PER_USD = 1_000_000


def to_micro(usd: Decimal) -> int:
    """Rounds down, so that a limit is never raised."""
    return math.floor(usd * MICRO_PER_USD)


def to_usd(micro_usd: int) -> Decimal:
    return Decimal(micro_usd).scaleb(-6)


def lowered_ceiling(ceiling_usd: Decimal, asked: str, name: str) -> int:
    """The operator's ceiling in micro-dollars, or the lower one that `name` asks for."""
    try:
        usd = Decimal(asked.strip().removeprefix("$") or ceiling_usd)
        if usd.is_finite() and usd >= 0:
            return to_micro(min(usd, ceiling_usd))
    except InvalidOperation:
        pass
    raise invalid_fields({name: "must be an amount of dollars with a decimal point, like 0.25"})
