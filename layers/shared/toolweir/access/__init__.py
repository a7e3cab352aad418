"""Who may call and what it costs: keys, limits, rules and the ledger."""
