"""Search, fetch and research as an MCP server. Slow to import, so loaded on first use."""
