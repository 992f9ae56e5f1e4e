"""Other products' routes, for their clients."""
