"""The prior of `level.py`, as `benchmarks/level_prior.py` learned it."""

LEVEL = {
    "direct": 0.15,
    "by_explained": 0.0,
    "by_repeated": 0.0,
    "shift": 0.3,
    "profile": 0.3,
    "tail": 0.8,
    "agreement": 0.5,
}
