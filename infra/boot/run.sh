#!/bin/sh
# Starts a streamed function behind the Lambda Web Adapter. The code itself is in the layer.
# The layer goes first, or the runtime's own boto3 would hide the pinned one.
export PYTHONPATH="/opt/python${PYTHONPATH:+:$PYTHONPATH}"
# Metrics are printed, and what waits in a buffer is frozen with the function.
export PYTHONUNBUFFERED=1
# The adapter keeps its connection across freezes, so it must not be closed for being idle.
exec python -m uvicorn "$ASGI_APP" --host 127.0.0.1 --port "$AWS_LWA_PORT" \
  --lifespan off --no-access-log --no-server-header --log-level warning --timeout-keep-alive 86400
