"""Scoring the passages of the candidates' texts, and choosing those that a reply returns."""
