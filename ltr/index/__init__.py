"""Recall and match evidence."""
