"""Contextualized transfer learning."""
