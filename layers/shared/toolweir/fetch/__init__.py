"""Safe page fetch: the address guard, download, extraction and focus."""
