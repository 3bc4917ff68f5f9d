"""The default CTL model: population anchors and archetype members in five folds, blended by held-out loss."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from ctlmeta.core import mixture
from ctlmeta.core.arrays import Array, namespace, take
from ctlmeta.estimators.ctl.features import Features, Inputs


class Params(NamedTuple):
    """Every leaf leads with the fold. The model is the mean over folds."""

    encoders: mixture.Encoder  # (folds, members, ...)
    mixtures: mixture.Mixture  # each fold's archetypes are its members', times their weights


@dataclass(frozen=True)
class Ensemble:
    features: Features
    params: Params
    uncertainty: np.ndarray  # (outputs, 1 + predictors), posterior variance of the population weights
    threshold: float  # slopes smaller than this are exactly zero
    heterogeneous: np.ndarray  # for each target, whether varying models predicted held-out rows better
    candidates: dict[str, np.ndarray]  # the weight of each, by target
    diverged: int

    def scores(self, inputs: Inputs, params: Params | None = None) -> Array:
        """(rows, outputs)"""
        x = with_constant(inputs.x)
        if self.threshold:
            return (self.coefficients(inputs, params) * x[:, None]).sum(axis=2)
        return mixture.scores(*self._pooled(inputs, params or self.params), x)

    def coefficients(self, inputs: Inputs, params: Params | None = None) -> Array:
        """θ, (rows, outputs, 1 + predictors)"""
        theta = mixture.coefficients(*self._pooled(inputs, params or self.params))
        return theta * ((abs(theta) >= self.threshold) | (np.arange(theta.shape[2]) == 0))

    def errors(self, inputs: Inputs) -> np.ndarray:
        """Standard errors of the slopes: the anchor's posterior, and a jackknife over folds for the rest."""
        folds = [take(self.params, slice(fold, fold + 1)) for fold in range(len(self.params.mixtures.population))]
        varying = [mixture.coefficients(*self._pooled(inputs, each)) - each.mixtures.population for each in folds]
        return np.sqrt(self.uncertainty + (len(folds) - 1) * np.var(varying, axis=0))[..., 1:]

    @property
    def upstream_weights(self) -> np.ndarray:
        """(outputs, features); the upstream predictions are the last features."""
        return self.params.mixtures.effects.mean(axis=0)

    def _pooled(self, inputs: Inputs, params: Params) -> tuple[mixture.Mixture, Array, Array]:
        features, (population, effects, archetypes) = self.features.expand(inputs), params.mixtures
        folds, count = archetypes.shape[:2]
        weights = mixture.subtypes(params.encoders, features).reshape(folds * count, len(features)) / folds
        archetypes = archetypes.reshape(folds * count, *archetypes.shape[2:])
        return mixture.Mixture(population.mean(axis=0), effects.mean(axis=0), archetypes), weights, features


def with_constant(x: Array) -> Array:
    xp = namespace(x)
    return xp.concatenate([xp.ones((len(x), 1), x.dtype), x], axis=1)


def in_double(tree: Params) -> Params:
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), tree)
