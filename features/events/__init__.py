"""What was shown, clicked and judged."""
