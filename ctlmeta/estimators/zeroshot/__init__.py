"""Prediction for a group in which the outcome was never measured."""
