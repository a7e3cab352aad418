"""A run's events. `run.sh` streams `app`; `handler` is for `sam local`."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

app = Endpoint("run_stream")
handler = buffered(app)
