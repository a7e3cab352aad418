"""Clears up after functions that died, on two schedules."""

from toolweir.gateway import Gateway
from toolweir.store.dynamodb import DynamoStore
from toolweir_functions.runtime.worker import Event, worker


async def work(gateway: Gateway, event: Event, seconds: float) -> None:
    if event["sweep"] == "bodies" and isinstance(gateway.store, DynamoStore):
        await gateway.store.remove_stray_bodies()
        return
    await gateway.access.sweep()
    # A function can die between storing a run and starting it.
    for run_id in await gateway.runs.unfinished():
        await gateway.dispatcher.start_run(run_id)


handler = worker("sweep", work)
