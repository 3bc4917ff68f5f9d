"""The default CTL model: population anchors and archetype members in five folds, blended by held-out loss."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from ctlmeta.core import mixture
from ctlmeta.core.arrays import Array, namespace, take
from ctlmeta.estimators.ctl.features import Features, Inputs

_MISSED = 3.5  # set so that intervals cover planted coefficients


class Params(NamedTuple):
    """Every leaf leads with the fold. The model is the mean over folds."""

    encoders: mixture.Encoder  # (folds, members, ...)
    mixtures: mixture.Mixture  # each fold's archetypes are its members', times their weights


@dataclass(frozen=True)
class Ensemble:
    features: Features
    params: Params
    uncertainty: np.ndarray  # (outputs, 1 + predictors), the variance that all samples share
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
        return np.sqrt(self.uncertainty[:, 1:] + self._variation(inputs)[1])

    def with_missed_variation(self, sample: Inputs) -> "Ensemble":
        """Where folds disagree on the variation, all have also shrunk much of it away, which no jackknife sees."""
        mean, jackknife = self._variation(sample)
        noise, found = jackknife.mean(axis=(0, 2)), mean.var(axis=0).mean(axis=1)
        missed = _MISSED * noise**2 / (noise + found + 1e-20)
        return replace(self, uncertainty=self.uncertainty + missed[:, None])

    def _variation(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The varying part of the slopes, and its jackknife variance."""
        folds = [take(self.params, slice(fold, fold + 1)) for fold in range(len(self.params.mixtures.population))]
        each = np.array([mixture.coefficients(*self._pooled(inputs, own)) - own.mixtures.population for own in folds])
        return each[..., 1:].mean(axis=0), (len(folds) - 1) * each[..., 1:].var(axis=0)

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
