"""A fitted CTL model of either recipe, and what it says of rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from ctlmeta.core.arrays import Array, Tree, alike, namespace, record, static, take, with_constant
from ctlmeta.core.ctl import phi
from ctlmeta.core.ctl.bends import Bends
from ctlmeta.core.ctl.features import Features, Inputs, Modalities
from ctlmeta.core.families import Aux, Forecast, Heads
from ctlmeta.core.families.heads import latent, means
from ctlmeta.core.linear import splines
from ctlmeta.core.linear.regressions import error_variance

MISSED = 3.5  # set so that intervals cover planted coefficients
_MOST_DRIFTING = 300  # predictors; of more, only the score and the context are tested for drift


class Info(NamedTuple):
    diverged: Array  # how many members were dropped
    heterogeneous: Array = None  # for each outcome, whether varying slopes predicted held-out rows clearly better
    shares: dict[str, Array] | None = None  # of each candidate in the blend, by outcome


@record
class Model:
    """`ctl.encode(model.params, model.form, model.contexts(inputs))` is θ, (rows, outputs, 1 + predictors).

    The default's encoder and archetypes lead with (folds, members), and its θ is the sum over them.
    """

    form: phi.Form = static()
    heads: Heads = static()
    reader: Features | Modalities
    params: Tree
    aux: tuple[Aux, ...]
    info: Info
    uncertainty: Array = None  # (outputs, 1 + predictors), the variance that all samples share
    threshold: Array = None  # (outputs,); slopes smaller than this are exactly zero
    posterior: Array = None  # (outputs, rank, 1 + predictors + features), a root of the anchors' covariance
    bends: Bends | None = None
    missed: Array = None  # (outputs,), the part of `uncertainty` that is variation which the fit shrank away
    vector: bool = static(default=False)  # `y` had one axis, so results have no axis of outputs

    @property
    def published(self) -> bool:
        return self.form != phi.DIRECT

    def contexts(self, inputs: Inputs) -> list[Array]:
        return self.reader.contexts(inputs)

    def subtypes(self, inputs: Inputs) -> Array:
        """(rows, archetypes) of the published model."""
        return phi.weights(self.form, self.params["encoder"], self.contexts(inputs)).T

    def coefficients(self, inputs: Inputs) -> Array:
        """With each curved predictor's slope at the row's own value."""
        theta, tangents = self.straight(inputs), self.curves(splines.tangents, inputs)
        if self.bends is None:
            return theta
        level = -(tangents * inputs.x[:, None]).sum(axis=2, keepdims=True)
        return theta + namespace(theta).concatenate([level, tangents], axis=2)

    def curves(self, function: Callable[[splines.Splines, Array], Array], inputs: Inputs, power: int = 1) -> Array:
        """The shown curves' values or tangents, (rows, outputs, predictors). With a power of 2, their variances."""
        if self.bends is None or not isinstance(self.reader, Features):
            return 0.0
        weights = self.params["effects"][:, self.bends.feature] if power == 1 else self.bends.variance
        return self.bends.total(self.reader.curved(function, inputs) ** power, weights)

    def straight(self, inputs: Inputs) -> Array:
        """θ as context alone sets it, with any curves in the intercept."""
        theta = phi.encode(self.params, self.form, self.contexts(inputs))
        if self.threshold is None:
            return theta
        return theta * ((abs(theta) >= self.threshold[:, None]) | (np.arange(theta.shape[2]) == 0))

    def scores(self, inputs: Inputs) -> Array:
        """x·θ, (rows, outputs)"""
        x, contexts = with_constant(inputs.x), self.contexts(inputs)
        if self.threshold is not None:
            return (self.straight(inputs) * x[:, None]).sum(axis=2)
        return phi.scores(self.params, phi.weights(self.form, self.params["encoder"], contexts), contexts[0], x)

    def errors(self, inputs: Inputs) -> Array:
        """Standard errors of the default's slopes: the anchor's posterior, and a jackknife over folds for the rest."""
        varying = _jackknife(self._variation(inputs)[..., 1:])
        return (self.uncertainty[:, 1:] + varying + self.curves(splines.tangents, inputs, power=2)) ** 0.5

    def score_variance(self, inputs: Inputs) -> Array:
        """The same for the scores of times and scales, (rows, outputs). Held-out residuals show it for the rest."""
        if self.posterior is None:
            return np.zeros((len(inputs.x), self.heads[-1].columns.stop))
        x = with_constant(inputs.x)
        shared = error_variance(self.posterior, namespace(self, x).concatenate([x, *self.contexts(inputs)], axis=1))
        varying = _jackknife((self._variation(inputs) * x[:, None]).sum(axis=-1))
        return latent(self.heads) * (shared + varying + (inputs.x**2).sum(axis=1, keepdims=True) * self.missed)

    def with_missed_variation(self, sample: Inputs, spread: Array) -> "Model":
        """Where folds disagree on the variation, all have also shrunk much of it away, which no jackknife sees.

        Nor can less be missed than what the model leaves of the `spread` that the rows show.
        """
        slopes = self._variation(sample)[..., 1:]
        noise, found = _jackknife(slopes).mean(axis=(0, 2)), slopes.mean(axis=0).var(axis=0).mean(axis=1)
        missed = namespace(noise).maximum(MISSED * noise**2 / (noise + found + 1e-20), spread - found - noise)
        return replace(self, uncertainty=self.uncertainty + missed[:, None], missed=missed)

    def _variation(self, inputs: Inputs) -> Array:
        """The varying part of θ in each fold, (folds, rows, outputs, 1 + predictors)."""
        varying, contexts = {name: self.params[name] for name in ("encoder", "archetypes")}, self.contexts(inputs)
        folds = len(varying["archetypes"])
        each = [folds * phi.encode(take(varying, fold), self.form, contexts) for fold in range(folds)]
        return namespace(each).stack(each)


def _jackknife(folds: Array) -> Array:
    return (len(folds) - 1) * folds.var(axis=0)


def drift_inputs(inputs: Inputs, rows: Array = slice(None)) -> Array:
    """The columns whose effect on a hazard may change over time: the predictors, then the context."""
    x = inputs.x if inputs.x.shape[1] <= _MOST_DRIFTING else inputs.x[:, :0]
    return namespace(inputs).concatenate([x[rows], inputs.context[rows]], axis=1)


@jax.default_matmul_precision("highest")
def predict(model: Model, x: Array, context: Array, *, gaps: Array = None, upstream: Array = None) -> Array:
    """Expected values, probabilities or latent scores: (rows,) if `y` was a vector, and otherwise (rows, outputs)."""
    model, inputs = alike((model, Inputs.of(x, context, gaps, upstream)))
    found = means(model.heads, model.aux, model.scores(inputs))
    return found[:, 0] if model.vector else found


@jax.default_matmul_precision("highest")
def chances(
    model: Model,
    x: Array,
    context: Array,
    at: Array = None,
    outcome: int = 0,
    *,
    gaps: Array = None,
    upstream: Array = None,
) -> Array:
    """Of a scale, each label's probability. Of a time, the risk by each of `at`, in periods."""
    (model, inputs), head = alike((model, Inputs.of(x, context, gaps, upstream))), model.heads[outcome]
    forecast = Forecast(model.scores(inputs), None, inputs=drift_inputs(inputs))
    return head.family.chances(model.aux[outcome], forecast.of(head.columns), at)


@jax.default_matmul_precision("highest")
def coefficients(model: Model, context: Array, x: Array = None, *, gaps: Array = None, upstream: Array = None) -> Array:
    """Each row's intercept, then its slopes: (rows, 1 + predictors), or (rows, outputs, 1 + predictors).

    A predictor that has a curve needs `x`. Without it, the slope is its average and the intercept is for x = 0.
    """
    values = np.zeros((len(context), model.params["archetypes"].shape[-1] - 1)) if x is None else x
    model, inputs = alike((model, Inputs.of(values, context, gaps, upstream)))
    theta = model.straight(inputs) if x is None else model.coefficients(inputs)
    return theta[:, 0] if model.vector else theta
