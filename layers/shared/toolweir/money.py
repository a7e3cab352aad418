"""Money is integer micro-dollars; decimal dollars appear only where people read or write."""

import math
from decimal import Decimal

MICRO_PER_USD = 1_000_000


def to_micro(usd: Decimal) -> int:
    """Rounds down, so that a limit is never raised."""
    return math.floor(usd * MICRO_PER_USD)


def to_usd(micro_usd: int) -> Decimal:
    return Decimal(micro_usd).scaleb(-6)
