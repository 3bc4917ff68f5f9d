"""Regressions with learned penalties, and what they are built from."""
