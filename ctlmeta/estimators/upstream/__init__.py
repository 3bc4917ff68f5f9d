"""Frozen models from elsewhere."""
