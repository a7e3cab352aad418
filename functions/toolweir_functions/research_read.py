"""Reads research jobs."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

handler = buffered(Endpoint("research_read"))
