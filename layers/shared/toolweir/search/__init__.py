"""Verified search: query, sources, verification, ranking and the index."""
