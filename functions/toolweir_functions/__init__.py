"""One module per Lambda: wiring only."""
