"""The settings: one file per section, gathered in `root`, read by `load`."""
