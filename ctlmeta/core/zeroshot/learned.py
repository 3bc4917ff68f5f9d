"""Priors that `benchmarks/level_prior.py` learned from 76 studies."""

SURROGATE = {"pre": 0.006, "post": 0.097, "carried": 0.475}
LEVEL = {"direct": 0.134, "by_repeated": -0.587, "shift": 0.265, "tail": 0.829, "agreement": 0.578}
