"""Deep research: a run that ends in a cited report, or an answer that fits a schema."""
