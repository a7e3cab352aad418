"""Reading the visible part of an HTML page into blocks, and writing blocks out."""
