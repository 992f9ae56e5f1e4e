"""Bringing files into the event log."""
