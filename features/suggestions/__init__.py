"""Completing what is typed in a search box."""
