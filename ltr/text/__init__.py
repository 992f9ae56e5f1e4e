"""Text analysis and query understanding."""
