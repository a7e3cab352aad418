"""Keys, balance, usage, receipts and models."""

from toolweir_functions.runtime.endpoint import Endpoint, buffered

handler = buffered(Endpoint("account"))
