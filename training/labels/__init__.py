"""From biased clicks to labels."""
