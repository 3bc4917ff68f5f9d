"""Student's t over a mixture of errors. It needs SciPy, which `core` does without."""

import numpy as np
lazy from scipy import special

from ctlmeta.core.effects import Spread

_ROUNDS, _GRID = 3, np.linspace(0, 1, 7)  # of the search for a mixture's quantile


def reach(spread: Spread, level: float, freedom: float, valid: bool = False) -> float:
    """Half the width of an interval. With `valid`, of the one that assumes no direct effect."""
    errors, quantile = spread.variances.clip(0) ** 0.5, special.stdtrit(freedom, (1 + level) / 2)
    if valid or not errors.min() or errors.min() == errors.max():
        return float(quantile * errors[0 if valid else -1])
    low, high = quantile * errors.min(), quantile * errors.max()
    for _ in range(_ROUNDS):
        tried = low * (high / low) ** _GRID
        covered = special.stdtr(freedom, tried[:, None] / errors) @ spread.chances
        place = np.searchsorted(covered[1:-1], (1 + level) / 2)
        low, high = tried[place : place + 2]
    return float(np.interp((1 + level) / 2, covered, tried))
