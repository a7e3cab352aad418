"""The parts of `benchmarks.gateways`."""
