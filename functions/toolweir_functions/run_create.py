"""Starts background runs."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

handler = buffered(Endpoint("run_create"))
