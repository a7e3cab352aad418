"""One file for each source, with its `SOURCE`. Imported when the source is first asked."""
