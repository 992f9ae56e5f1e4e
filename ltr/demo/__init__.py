"""A generated shop and simulated visitors."""
