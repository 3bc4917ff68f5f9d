"""Refusing values that would give a wrong answer without a sign."""
