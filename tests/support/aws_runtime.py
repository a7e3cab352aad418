"""A stand-in for Lambda's Python runtime: one event a line in, one outcome a line out."""

import json
import os
import sys
import time
import traceback
import uuid
from importlib import import_module


class Context:
    def __init__(self, seconds):
        self.aws_request_id = str(uuid.uuid4())
        self._deadline = time.monotonic() + seconds

    def get_remaining_time_in_millis(self):
        return int(1000 * (self._deadline - time.monotonic()))


def serve(handler_name, seconds):
    outcomes = os.fdopen(os.dup(1), "w")
    # What the function prints belongs in its log.
    os.dup2(2, 1)
    module, _, name = handler_name.rpartition(".")
    handler = getattr(import_module(module), name)
    for line in sys.stdin:
        try:
            outcome = {"Payload": handler(json.loads(line), Context(float(seconds)))}
        except Exception as error:
            traceback.print_exc()
            failure = {"errorType": type(error).__name__, "errorMessage": str(error)}
            outcome = {"FunctionError": "Unhandled", "Payload": failure}
        print(json.dumps(outcome), file=outcomes, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
