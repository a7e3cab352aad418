"""The fetch tool."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

handler = buffered(Endpoint("fetch"))
