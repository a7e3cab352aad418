"""Upstream models: aliases, prices and the client."""
