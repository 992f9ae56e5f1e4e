"""What visitors search for, and what goes wrong for them."""
