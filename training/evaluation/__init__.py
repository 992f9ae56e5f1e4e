"""Measuring rankers against judgments, and showing where they fail."""
