"""The two kinds of chat completion, on the wire."""
