"""A gateway for verified search, safe fetch and parallel sub-agents under a cost ceiling."""

__version__ = "0.1.0"
