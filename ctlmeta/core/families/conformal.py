"""Prediction intervals from the residuals of rows that were held out of a fit.

They are cross-conformal quantiles of residuals, each divided by a spread that follows the prediction.
"""

from statistics import NormalDist

import numpy as np

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.arrays import Array, namespace, normal_quantiles
from ctlmeta.core.families.family import Aux

_GRID = np.linspace(-3.5, 3.5, 29)  # normal scores of the levels whose quantiles are kept
_REACH = np.array([-2.5, 4.0])  # the spread is flat beyond these standard scores of the prediction
_NARROWEST, _WIDEST = 0.3, 4.0  # times the typical spread
_FARTHEST = 7.0


def fit(predicted: Array, actual: Array, weights: Array) -> Aux:
    xp = namespace(predicted, actual, weights)
    residuals, weights = xp.where(weights > 0, actual - predicted, 0.0), weights / weights.sum()
    knots, spreads = _spreads(predicted, abs(residuals), weights)
    quantiles = _quantiles(residuals / xp.interp(predicted, knots, spreads), weights)
    return {"knots": knots, "spreads": spreads, "quantiles": quantiles}


def bounds(fitted: Aux, predicted: Array, variance: Array, level: float) -> Array:
    """(rows, 2). `variance` is normal error that the held-out rows did not face."""
    xp, sides = namespace(fitted, predicted, variance), np.array([-1, 1])
    score = min(NormalDist().inv_cdf(min(max((1 + level) / 2, 0.5), 1 - 1e-15)), _FARTHEST)
    tails = xp.interp(sides * score, _GRID, fitted["quantiles"]) * max(score / _GRID[-1], 1)
    widths = xp.interp(predicted, fitted["knots"], fitted["spreads"])[:, None] * (sides * tails).clip(0)
    return predicted[:, None] + sides * xp.sqrt(widths**2 + score**2 * variance[:, None])


def quantile(fitted: Aux, predicted: Array, variance: Array, chance: Array) -> Array:
    """(rows,), at each row's own `chance`."""
    xp, score = namespace(fitted, predicted, variance, chance), normal_quantiles(chance)
    own = xp.interp(predicted, fitted["knots"], fitted["spreads"]) * xp.interp(score, _GRID, fitted["quantiles"])
    return predicted + xp.sign(own) * xp.sqrt(own**2 + score**2 * variance)


def _spreads(predicted: Array, size: Array, weights: Array) -> tuple[Array, Array]:
    """Two predictions, and the usual size of a residual at each."""
    xp, centred = namespace(predicted, size, weights), predicted - weights @ predicted
    typical, variance = weights @ size + 1e-9, weights @ centred**2 + 1e-12
    slope = weights @ (centred * size) / variance
    # A slope that is mostly noise would cost coverage, so it is shrunk by its own standard error.
    error = (weights @ (size - typical) ** 2) * (weights**2).sum() / variance
    slope = slope * (1 - 2 * error / (slope**2 + 1e-20)).clip(0)
    ends = xp.sort(np.array([_NARROWEST - 1, _WIDEST - 1]) * typical / xp.where(slope == 0, 1e-20, slope))
    reach = xp.clip(xp.sqrt(variance) * _REACH, ends[0], ends[1])
    return weights @ predicted + reach, typical + slope * reach


def _quantiles(scaled: Array, weights: Array) -> Array:
    xp, rows = namespace(scaled, weights), 1 / (weights**2).sum()
    order = xp.argsort(xp.where(weights > 0, scaled, np.inf))
    # The k-th of n residuals bounds a new one with probability k / (n + 1).
    chances = ((xp.cumsum(weights[order]) - weights[order] / 2) * rows + 0.5) / (rows + 1)
    # Means of neighbours, so that the extreme rows' own residuals stay out of model files.
    last = (weights > 0).sum() - 1
    first = xp.minimum(xp.arange(len(order)), last + 1 - LEAST_PEOPLE)
    windows = xp.clip(first[:, None] + np.arange(LEAST_PEOPLE), 0, last)
    positions, ordered = normal_quantiles(chances)[windows].mean(axis=1), scaled[order][windows].mean(axis=1)
    beyond = (_GRID - xp.clip(_GRID, positions[0], positions[-1])) * xp.sqrt(weights @ scaled**2)
    return xp.interp(_GRID, positions, ordered) + beyond
