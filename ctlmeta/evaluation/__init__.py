"""Protocols, baselines, metrics and explanation, with results as plain data."""
