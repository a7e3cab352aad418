"""Runs that the caller waits for. `run.sh` streams `app`; `handler` is for `sam local`."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

app = Endpoint("sync_run")
handler = buffered(app)
