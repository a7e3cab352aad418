"""Where candidates come from: public APIs, feeds and web providers."""
