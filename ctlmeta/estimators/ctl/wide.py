"""Predictors as the fit sees them. Wide ones are fitted in a smaller basis, then mapped back."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.linear.components import common_axes, principal_axes
from ctlmeta.data.columns.folds import FOLDS

_MOST_COLUMNS = 2000
_VARYING_COMPONENTS = 10
_SCREENED = {"strong": 20, "sparse": 100}


class Basis(NamedTuple):
    """Principal components of the predictors, followed by single predictors."""

    axes: np.ndarray  # (components, predictors)
    singles: np.ndarray
    allowed: np.ndarray  # (folds, singles): a fold may use only those that its own rows chose
    leading: int = 0  # the components along which slopes may vary

    @property
    def size(self) -> int:
        return len(self.axes) + len(self.singles)

    @property
    def screened(self) -> bool:
        return len(self.singles) < self.axes.shape[1]

    def reduce(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([x @ self.axes.T, x[:, self.singles]]) if self.screened else x

    def restore(self, weights: np.ndarray, power: int = 1) -> np.ndarray:
        """Weights on the constant and the basis, along the last axis, as weights on the predictors."""
        constant, components, singles = np.split(weights, [1, 1 + len(self.axes)], axis=-1)
        slopes = components @ self.axes**power
        slopes[..., self.singles] += singles
        return np.concatenate([constant, slopes], axis=-1)

    def usable(self, fold: int) -> np.ndarray:
        return np.concatenate([np.ones(len(self.axes), bool), self.allowed[fold]])

    def varying(self, fold: int) -> np.ndarray:
        """The columns whose slopes may vary with context."""
        return np.concatenate([np.arange(len(self.axes)) < self.leading, self.allowed[fold]])


def is_wide(rows: int, predictors: int) -> bool:
    return predictors > min(max(rows, 300), _MOST_COLUMNS)


def choose_basis(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    fold: np.ndarray,
    people: np.ndarray,
    components: int | None,
    sparse: bool,
) -> Basis:
    """Ridge on all components of wide predictors equals ridge on the predictors, so nothing is lost.

    Predictors that stand out by themselves join the components, which lets a few take large slopes.
    `y` and `weights` are (rows, outputs).
    """
    rows, predictors = x.shape
    if components:
        return _with_components(x, people, components, np.zeros(0, int), np.zeros((FOLDS, 0), bool))
    if not is_wide(rows, predictors):
        return Basis(np.zeros((0, predictors)), np.arange(predictors), np.ones((FOLDS, predictors), bool))
    chosen = np.zeros((FOLDS, predictors), bool)
    for number, row in enumerate(chosen):
        inside = weights * (fold != number)[:, None]
        residuals = inside * (y - (inside * y).sum(axis=0) / (inside.sum(axis=0) + 1e-9))
        z = (abs(residuals.T @ x) / np.sqrt((residuals**2).sum(axis=0) + 1e-9)[:, None]).max(axis=0)
        best = np.argsort(-z)[: _SCREENED["sparse" if sparse else "strong"]]
        # Among this many unrelated predictors, the largest z is seldom above √(2 log p).
        row[best] = sparse | (z[best] > np.sqrt(2 * np.log(predictors)))
    singles = np.flatnonzero(chosen.any(axis=0))
    if sparse:
        return Basis(np.zeros((0, predictors)), singles, chosen[:, singles])
    return _with_components(x, people, _MOST_COLUMNS, singles, chosen[:, singles])


def _with_components(x: np.ndarray, people: np.ndarray, most: int, singles: np.ndarray, allowed: np.ndarray) -> Basis:
    """Archetypes show the axes that they vary along, so of a wide table they get only those common to people."""
    axes, variances = principal_axes(x, most)
    leading = _VARYING_COMPONENTS if len(axes) > 50 else 50
    if is_wide(*x.shape):
        leading = min(leading, common_axes(variances, x.var(axis=0).sum(), len(np.unique(people)), x.shape[1]))
    return Basis(axes, singles, allowed, leading)
