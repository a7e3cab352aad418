"""Trace ids and metrics. The Lambdas connect them to Powertools; elsewhere metrics go nowhere."""

from collections.abc import Callable
from contextvars import ContextVar

MetricSink = Callable[[str, float], None]

trace_id: ContextVar[str] = ContextVar("trace_id", default="")
sinks: list[MetricSink] = []


def count(metric: str, amount: float = 1) -> None:
    for sink in sinks:
        sink(metric, amount)
