"""Stored runs: starting one, working on it under a lease, and reading it."""
