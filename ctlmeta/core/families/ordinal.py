"""Ordered scales: proportional odds (McCullagh, 1980). The odds of lying above cut k are exp(score − cutₖ)."""

from dataclasses import dataclass

import numpy as np

from ctlmeta.core.arrays import Array, inverse_root, namespace, sigmoid
from ctlmeta.core.families.family import Aux, Forecast
from ctlmeta.core.families.latent import Latent, blurred

_PRIOR_ROWS = 0.25  # of each label at the mean score, so that one that nobody has keeps some chance
_FAR = 60.0  # the cut beyond each end of the scale
_STEPS, _LONGEST, _MOST_CLOSING = 2, 2.0, 0.8  # a step's size, and the share of a gap between cuts that it may close
_FREE = 100.0  # the variance that damps a step


@dataclass(frozen=True)
class Ordinal(Latent):
    """`y` is the label's place on the scale, from zero. `aux` has the rising `cuts`, and once fitted their `error`."""

    classes: int

    name = "ordinal"
    score_name = "log odds"
    ratio_name = "cumulative odds ratio"
    description = "proportional odds: a coefficient is the log odds ratio of lying above any one cut of the scale"
    score_variance = 3.0  # one over the curvature of a scale with many labels

    def check(self, y: np.ndarray) -> None:
        if ((y < 0) | (y > self.classes - 1)).any():
            raise ValueError(f"An ordinal outcome is a place from 0 to {self.classes - 1}.")

    def loss(self, aux: Aux, scores: Array, y: Array) -> Array:
        xp, (low, high) = namespace(aux, scores, y), _around(aux["cuts"], y)
        return (xp.logaddexp(0.0, low - scores) + xp.logaddexp(0.0, scores - high) - xp.log(-xp.expm1(low - high)))[
            ..., 0
        ]

    def derivatives(self, aux: Aux, scores: Array, y: Array) -> tuple[Array, Array]:
        below, above = _outside(aux["cuts"], scores, y)
        return above - below, below * (1 - below) + above * (1 - above)

    def coupling(self, aux: Aux, scores: Array, y: Array, weights: Array) -> Array:
        _, bends, root = self._system(aux["cuts"], scores, y, weights)
        return bends[: len(y)] @ root.T

    def start(self, y: Array, weights: Array) -> Aux:
        xp, counts = namespace(y, weights), weights @ self._marks(y) + _PRIOR_ROWS
        return {"cuts": xp.log(xp.cumsum(counts)[:-1] / xp.cumsum(counts[::-1])[-2::-1])}

    def update(self, aux: Aux, scores: Array, y: Array, weights: Array, freedom: Array) -> Aux:
        xp, cuts = namespace(aux, scores, y, weights), aux["cuts"]
        for _ in range(_STEPS):
            gradient, _, root = self._system(cuts, scores, y, weights)
            step = -root.T @ (root @ gradient)
            excess = xp.concatenate([abs(step) / _LONGEST, -xp.diff(step) / xp.diff(cuts) / _MOST_CLOSING])
            cuts = cuts + step / excess.max().clip(1)
        return {"cuts": cuts}

    def calibrate(self, aux: Aux, scores: Array, y: Array, weights: Array, inputs: Array) -> Aux:
        for _ in range(3):
            aux = self.update(aux, scores, y, weights, 0.0)
        chances = self.chances(aux, Forecast(scores, None))
        return aux | {"error": 1 / (weights @ (chances * (1 - chances))).clip(_PRIOR_ROWS)}

    def label_error(self, aux: Aux) -> Array:
        return aux["error"]

    def chances(self, aux: Aux, forecast: Forecast, at: Array = None) -> Array:
        """Of each label, in order."""
        xp = namespace(aux, forecast)
        below = blurred(lambda shift: sigmoid(aux["cuts"] - forecast.mean - shift), forecast.blur)
        return xp.diff(below, axis=1, prepend=0.0, append=1.0).clip(0)

    def strata(self, y: Array) -> Array:
        return y[:, 0]

    def _marks(self, y: Array) -> Array:
        return (y.round() == np.arange(self.classes)).astype(y.dtype)

    def _system(self, cuts: Array, scores: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
        """The loss's gradient in the cuts, each row's curvature with each, and a root of the inverse curvature."""
        xp, ones = namespace(cuts, scores, y, weights), np.ones(self.classes, y.dtype)
        scores = xp.concatenate([scores, (weights @ scores / weights.sum().clip(1e-9)) * ones[:, None]])
        y, weights = xp.concatenate([y, ones.cumsum()[:, None] - 1]), xp.concatenate([weights, _PRIOR_ROWS * ones])
        marks, (below, above) = weights[:, None] * self._marks(y), _outside(cuts, scores, y)
        bends = marks[:, 1:] * below * (1 - below) + marks[:, :-1] * above * (1 - above)
        # The width of each inner label adds −count · log(1 − exp(−gap)).
        counts, odds = marks.sum(axis=0)[1:-1], 1 / xp.expm1(xp.diff(cuts))
        gaps = np.diff(np.eye(len(cuts), dtype=y.dtype), axis=0)
        gradient = (marks[:, 1:] * below - marks[:, :-1] * above).sum(axis=0) - counts * odds @ gaps
        curvature = xp.diag(bends.sum(axis=0)) + gaps.T * (counts * odds * (1 + odds)) @ gaps
        return gradient, bends, _FREE**0.5 * inverse_root(_FREE * curvature)


def _around(cuts: Array, y: Array) -> tuple[Array, Array]:
    """The cuts below and above each row's label."""
    xp, place = namespace(cuts, y), y.round().astype(int)
    edges = xp.concatenate([cuts[..., :1] - _FAR, cuts, cuts[..., -1:] + _FAR], axis=-1)
    return edges[..., place], edges[..., place + 1]


def _outside(cuts: Array, scores: Array, y: Array) -> tuple[Array, Array]:
    """The chances of a lower label than each row's own, and of a higher."""
    low, high = _around(cuts, y)
    return sigmoid(low - scores), sigmoid(scores - high)
