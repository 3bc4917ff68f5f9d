"""Prediction intervals from the residuals of rows that were held out of a fit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ctlmeta.core.anonymity import LEAST_PEOPLE

_GRID = np.linspace(-3.5, 3.5, 29)  # normal scores of the levels whose quantiles are kept


@dataclass(frozen=True)
class Conformal:
    """Cross-conformal quantiles of residuals, each divided by a spread that follows the prediction."""

    knots: np.ndarray  # two predictions, and the spread at each
    spreads: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def fit(cls, predicted: np.ndarray, actual: np.ndarray, weights: np.ndarray) -> "Conformal":
        predicted, residuals, weights = (a[weights > 0] for a in (predicted, actual - predicted, weights))
        weights = weights / weights.sum()
        rows = 1 / (weights**2).sum()
        centred, size = predicted - weights @ predicted, abs(residuals)
        typical, variance = weights @ size + 1e-9, weights @ centred**2 + 1e-12
        slope = weights @ (centred * size) / variance
        # A slope that is mostly noise would cost coverage, so it is shrunk by its own standard error.
        slope *= max(0, 1 - 2 * (weights @ (size - typical) ** 2) / (rows * variance * slope**2 + 1e-20))
        reach = np.sqrt(variance) * np.array([-2.5, 4.0])
        if slope:
            reach = reach.clip(*sorted([-0.7 * typical / slope, 3 * typical / slope]))
        knots, spreads = weights @ predicted + reach, typical + slope * reach
        scaled = residuals / np.interp(predicted, knots, spreads)

        order = np.argsort(scaled)
        # The k-th of n residuals bounds a new one with probability k / (n + 1).
        positions = ndtri(((np.cumsum(weights[order]) - weights[order] / 2) * rows + 0.5) / (rows + 1))
        # Means of neighbours, so that the extreme rows' own residuals stay out of model files.
        window = np.full(min(LEAST_PEOPLE, len(order)), 1 / min(LEAST_PEOPLE, len(order)))
        positions, ordered = (np.convolve(each, window, "valid") for each in (positions, scaled[order]))
        beyond = (_GRID - _GRID.clip(positions[0], positions[-1])) * np.sqrt(weights @ scaled**2)
        return cls(knots, spreads, np.interp(_GRID, positions, ordered) + beyond)

    def bounds(self, predicted: np.ndarray, variance: np.ndarray, level: float) -> np.ndarray:
        """(rows, 2). `variance` is normal error that the held-out rows did not face."""
        score = ndtri(np.clip((1 + level) / 2, 0.5, ndtr(7)))
        tails = np.interp([-score, score], _GRID, self.quantiles) * max(score / _GRID[-1], 1)
        sides = np.array([-1, 1])
        widths = np.interp(predicted, self.knots, self.spreads)[:, None] * (sides * tails).clip(0)
        return predicted[:, None] + sides * np.sqrt(widths**2 + score**2 * variance[:, None])
