"""Erasing events, and keeping them erased."""
