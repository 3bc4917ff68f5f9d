"""Classes: log loss on one logit for two, and on a logit each for more."""

from dataclasses import dataclass

import numpy as np

from ctlmeta.core import losses
from ctlmeta.core.arrays import Array, namespace, sigmoid, softmax
from ctlmeta.core.families.family import Aux, Family

_SUREST = 1e-4  # no blend claims a smaller probability
_SUREST_LINKED = 1e-3  # nor does one that is turned into a logit


@dataclass(frozen=True)
class Bernoulli(Family):
    name = "binary"
    score_name = "log odds"
    ratio_name = "odds ratio"
    score_variance = 4.0  # one over the curvature at even odds
    shares = True

    def loss(self, aux: Aux, scores: Array, y: Array) -> Array:
        return losses.log_loss(scores, y)[..., 0]

    def derivatives(self, aux: Aux, scores: Array, y: Array) -> tuple[Array, Array]:
        mean = self._probabilities(scores)
        return mean - y, self.slope(aux, mean)

    def mean(self, aux: Aux, scores: Array, variance: Array = 0.0) -> Array:
        """MacKay's approximation: an error in the logit flattens the probability."""
        variance = (variance + 0 * scores).mean(axis=-1, keepdims=True)
        return self._probabilities(scores / (1 + np.pi / 8 * variance) ** 0.5)

    def link(self, aux: Aux, mean: Array) -> Array:
        kept = mean.clip(_SUREST_LINKED, 1 - _SUREST_LINKED)
        return namespace(mean).log(kept / (1 - kept))

    def slope(self, aux: Aux, mean: Array) -> Array:
        return mean * (1 - mean)

    def variance(self, aux: Aux, mean: Array, doubt: Array) -> Array:
        return mean * (1 - mean)

    def valid(self, mean: Array) -> Array:
        return mean.clip(_SUREST, 1 - _SUREST)

    def _probabilities(self, scores: Array) -> Array:
        return sigmoid(scores)


@dataclass(frozen=True)
class Categorical(Bernoulli):
    """`y` has an indicator for each class."""

    classes: int

    name = "multiclass"
    ratio_name = ""

    @property
    def width(self) -> int:
        return self.classes

    @property
    def marginal(self) -> Family:
        return Bernoulli()

    def loss(self, aux: Aux, scores: Array, y: Array) -> Array:
        xp, shifted = namespace(scores), scores - scores.max(axis=-1, keepdims=True)
        return (y * (xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True)) - shifted)).sum(axis=-1)

    def link(self, aux: Aux, mean: Array) -> Array:
        logs = namespace(mean).log(mean.clip(_SUREST_LINKED, 1 - _SUREST_LINKED))
        return logs - logs.mean(axis=-1, keepdims=True)

    def valid(self, mean: Array) -> Array:
        kept = super().valid(mean)
        return kept / kept.sum(axis=-1, keepdims=True)

    def _probabilities(self, scores: Array) -> Array:
        return softmax(scores)
