"""First-day trees, which learn from the cross-encoder while there is no click or judgment."""
