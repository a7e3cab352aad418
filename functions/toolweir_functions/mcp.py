"""The MCP server. `run.sh` streams `app`; `handler` is for `sam local`."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

app = Endpoint("mcp")
handler = buffered(app)
