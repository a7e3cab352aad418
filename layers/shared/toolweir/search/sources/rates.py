"""A central bank's table of rates, put into a sentence."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_HALF_UP, Context, Decimal

from toolweir.search.sources.reading.money import Exchange

# Easter and New Year leave a rate in force for up to this long.
IN_FORCE_DAYS = 6
_SHOWN_UNASKED = ("EUR", "USD", "GBP", "CHF")
_UNITS = {"XAU": "g XAU"}
_WIDE = Context(prec=60, rounding=ROUND_HALF_UP)

# By ISO date, then by currency: the rate as the bank wrote it.
Days = dict[str, dict[str, str]]


@dataclass(frozen=True, slots=True)
class RateTable:
    day: date
    home: str
    rates: Mapping[str, str]
    # True where a rate is the price of one foreign unit; False where it is what one `home` buys.
    prices_foreign: bool

    def in_force(self, asked: Exchange, today: date) -> bool:
        return asked.period is None and (today - self.day).days <= IN_FORCE_DAYS

    def sentence(self, asked: Exchange) -> str | None:
        """The bank's own figures, then what follows from them. None if it lacks a currency."""
        if any(code != self.home and code not in self.rates for code in asked.currencies):
            return None
        foreign = [code for code in asked.currencies if code != self.home]
        shown = foreign or [code for code in _SHOWN_UNASKED if code in self.rates]
        if not shown:
            return None
        parts = [self._quoted(code) for code in shown]
        if asked.currencies:
            source, target, *_ = (*asked.currencies, self.home if foreign else shown[0])
            is_quoted = (target if self.prices_foreign else source) == self.home
            if not is_quoted or asked.amount not in (None, 1):
                parts.append(self._converted(asked.amount or Decimal(1), source, target))
        return "; ".join(parts)

    def _quoted(self, code: str) -> str:
        one, other = (code, self.home) if self.prices_foreign else (self.home, code)
        return f"1 {_UNITS.get(one, one)} = {self.rates[code]} {other}"

    def _converted(self, amount: Decimal, source: str, target: str) -> str:
        above, below = (Decimal(self.rates.get(code, 1)) for code in (source, target))
        value = amount * above / below if self.prices_foreign else amount * below / above
        places = 2 if value >= 100 else max(4, 3 - value.adjusted())
        rounded = value.quantize(Decimal(1).scaleb(-places), context=_WIDE)
        given, wanted = (_UNITS.get(code, code) for code in (source, target))
        return f"{amount.normalize():f} {given} ≈ {rounded:f} {wanted}"


def latest_day(days: Days, asked: Exchange) -> str | None:
    """The day whose rates were in force at the end of the period asked for."""
    last = asked.period.last if asked.period else date.max
    return max((day for day in days if day <= last.isoformat()), default=None)


def checked_rate(text: str | None, per: str = "1") -> str:
    rate = Decimal(text or "") / Decimal(per)
    if not rate.is_finite() or rate <= 0:
        raise ValueError("not a rate")
    return f"{rate:f}"
