"""Holding rows out, and predicting them with the model and its rivals."""
