"""Priors."""

SURROGATE = {"pre": 0.01, "post": 0.1, "carried": 0.7}
LEVEL = {"direct": 0.15, "by_repeated": -0.5, "shift": 0.3, "tail": 0.8, "agreement": 0.5}
