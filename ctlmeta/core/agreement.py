"""Whether a given score agrees with an outcome, by score tests. It is eager."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import with_constant
from ctlmeta.core.families import Family
from ctlmeta.core.families.heads import usual_score

_UPDATES = 5  # of a family's own parameters
_STEPS, _LONGEST = 20, 2.0  # of Newton's method, and the step in any row's score beyond which it overshoots
_ROWS_EACH = 4  # for each component of the inputs that is tested


class Agreement(NamedTuple):
    trend: float  # z of the slope on the score, from zero
    misfit: float  # χ² of that slope from one, and of the level from the score's own

    @classmethod
    def of(cls, family: Family, scores: np.ndarray, y: np.ndarray) -> Agreement:
        """`scores` is (rows, width), in the family's standard units. A latent family sets their level itself."""
        scores = scores - scores.mean() if family.latent else scores
        level = usual_score(family, y, np.ones(len(y)))
        trend = _pulls(family, level + 0 * scores, scores, y)[0]
        slope, levels = _pulls(family, scores, scores, y)
        return cls(trend, slope**2 + levels)

    @property
    def gain(self) -> float:
        """About twice the log likelihood ratio of the score as it is to a constant."""
        return max(self.trend, 0) ** 2 - self.misfit


def left_over(family: Family, scores: np.ndarray, y: np.ndarray, inputs: np.ndarray) -> float:
    """The χ² that the inputs' main components add to a regression on one score, less its mean and spread by chance."""
    gradient, bend = _on_line(family, scores - scores.mean(), y)
    root = np.sqrt(bend.clip(1e-12))[:, None]
    fitted = np.linalg.qr(root * with_constant(scores))[0]
    axes, lengths, _ = np.linalg.svd(root * inputs - fitted @ (fitted.T @ (root * inputs)), full_matrices=False)
    axes = axes[:, lengths > 1e-6 * lengths.max(initial=0)][:, : len(y) // _ROWS_EACH]
    return float(((gradient / root[:, 0] @ axes) ** 2).sum() - axes.shape[1] - np.sqrt(2 * axes.shape[1]))


def _on_line(family: Family, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's gradient and curvature at the regression on one score."""
    x, ones = with_constant(scores), np.ones(len(y))
    aux, fitted = family.start(y, ones), family.origin(y, ones) + 0 * scores
    for _ in range(_STEPS):
        gradient, bend = family.derivatives(aux, fitted, y)
        step = x @ np.linalg.lstsq(x.T @ (bend * x), x.T @ gradient, rcond=None)[0]
        fitted = fitted - step / max(1.0, abs(step).max() / _LONGEST)
        aux = family.update(aux, fitted, y, ones, 2.0)
    gradient, bend = family.derivatives(aux, fitted, y)
    return gradient[:, 0], bend[:, 0]


def _pulls(family: Family, at: np.ndarray, along: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """From the scores `at`: the z of a move `along` others, and the χ² of a shift."""
    ones = np.ones(len(y))
    aux = family.start(y, ones)
    for _ in range(_UPDATES):
        aux = family.update(aux, at, y, ones, 0.0)
    gradient, bend = family.derivatives(aux, at, y)
    total = bend.sum(axis=0) + 1e-12
    centred = along - (bend * along).sum(axis=0) / total
    slope = -(gradient * centred).sum() / np.sqrt((bend * centred**2).sum() + 1e-12)
    return float(slope), float((gradient.sum(axis=0) ** 2 / total).mean())
