"""Clears up after functions that died, on two schedules."""

from toolweir.gateway import Gateway
from toolweir.store.dynamodb import DynamoStore
from toolweir_functions.runtime.worker import Event, worker


async def work(gateway: Gateway, event: Event, seconds: float) -> None:
    if event["sweep"] == "holds":
        await gateway.access.sweep()
    elif isinstance(gateway.store, DynamoStore):
        await gateway.store.remove_stray_bodies()


handler = worker("sweep", work)
