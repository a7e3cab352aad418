"""Reads and cancels runs."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

handler = buffered(Endpoint("run_read"))
