"""The agent loop, its tools, and the runs built on it."""
