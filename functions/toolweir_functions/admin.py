"""The admin API."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

handler = buffered(Endpoint("admin"))
