"""Health, status, the OpenAPI document and the console."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

handler = buffered(Endpoint("public"))
