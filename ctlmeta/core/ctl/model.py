"""A fitted CTL model of either recipe, and what it says of rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, Tree, alike, namespace, record, static, take, with_constant
from ctlmeta.core.backend import precise
from ctlmeta.core.ctl import phi
from ctlmeta.core.ctl.bends import Bends
from ctlmeta.core.ctl.contrasts import Contrasts
from ctlmeta.core.ctl.features import Features, Inputs, Modalities
from ctlmeta.core.families import Aux, Forecast, Heads
from ctlmeta.core.families.heads import means
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear import laplace, splines
from ctlmeta.core.linear.regressions import DRAWS

MISSED = 3.5  # set so that intervals cover planted coefficients
_MOST_DRIFTING = 300  # predictors; of more, only the score and the context are tested for drift


class Info(NamedTuple):
    diverged: Array  # how many members were dropped
    heterogeneous: Array = None  # for each outcome, whether slopes vary: by held-out loss, or by a modifier's test
    shares: dict[str, Array] | None = None  # of each candidate in the blend, by outcome
    optimism: Array = None  # with a treatment: each output's squared residuals when held out, over those in training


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
    uncertainty: Array = None  # (outputs, 1 + predictors), the variances of the population's weights
    threshold: Array = None  # (outputs,); slopes smaller than this are exactly zero
    posterior: Array = None  # (outputs, rank, 1 + predictors + features), a root of the population's covariance
    bends: Bends | None = None
    missed: Array = None  # (outputs, predictors), the variance of the variation in a slope that the fit shrank away
    contrasts: Contrasts | None = None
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
        if self.threshold is None:
            return self._scores(self.params, with_constant(inputs.x), self.contexts(inputs))
        return (self.straight(inputs) * with_constant(inputs.x)[:, None]).sum(axis=2)

    def errors(self, inputs: Inputs) -> Array:
        """Of the default's slopes: the population's posterior, and a jackknife over folds for the rest."""
        varying = _jackknife(self._variation(inputs)[..., 1:])
        missed = 0.0 if self.missed is None else namespace(self).pad(self.missed, ((0, 0), (1, 0)))
        shared = self.uncertainty + (self.contrasts.variances(missed) if self.contrasts else missed)
        return (shared[:, 1:] + varying + self.curves(splines.tangents, inputs, power=2)) ** 0.5

    def score_errors(self, inputs: Inputs) -> Array:
        """Those same errors in the scores, but for the missed variation, as a root (rows, outputs, rank).

        Any two rows have the same parts in it, so it gives the errors of their difference, or of a mean.
        """
        x, contexts, xp = with_constant(inputs.x), self.contexts(inputs), namespace(self, inputs)
        shared = xp.concatenate([x, *contexts], axis=1) @ self.posterior.swapaxes(1, 2)
        folds = xp.stack([self._scores(own, x, contexts) for own in self._folds()], axis=-1)
        jackknife = (folds - folds.mean(axis=-1, keepdims=True)) * (1 - 1 / folds.shape[-1]) ** 0.5
        return xp.concatenate([shared.swapaxes(0, 1), jackknife], axis=-1)

    def score_variance(self, inputs: Inputs) -> Array:
        """(rows, outputs)"""
        return (self.score_errors(inputs) ** 2).sum(axis=-1) + inputs.x**2 @ self.missed.T

    def with_missed_variation(self, sample: Inputs, spread: Array) -> Model:
        """Where folds disagree on the variation, all have also shrunk much of it away, which no jackknife sees.

        Nor can less be missed than what the model leaves of the `spread` that the rows show.
        """
        slopes = self._variation(sample)[..., 1:]
        noise, found = _jackknife(slopes).mean(axis=0), slopes.mean(axis=0).var(axis=0)
        noise, found = (each.mean(axis=1, keepdims=True) for each in (noise, found))
        missed = namespace(noise).maximum(MISSED * noise**2 / (noise + found + 1e-20), spread - found - noise)
        return replace(self, missed=missed)

    def sketched(self, draws: Draws, exact: Array | None) -> Model:
        """With a posterior that a file may hold, exact for these predictors; or for None, without one."""
        if self.posterior is None or exact is None:
            return replace(self, posterior=None)
        if self.posterior.shape[1] <= DRAWS < self.posterior.shape[2]:
            return self
        return replace(self, posterior=laplace.sketch(draws, self.posterior, 1 + exact))

    def against(self, contrasts: Contrasts | None) -> Model:
        """The same scores, with a slope of zero for each reference label."""
        if contrasts is None:
            return self
        moved = {
            name: contrasts.apply(self.params[name]) for name in ("population", "archetypes") if name in self.params
        }
        return replace(self, params=self.params | moved, contrasts=contrasts)

    def _scores(self, params: Tree, x: Array, contexts: list[Array]) -> Array:
        return phi.scores(params, phi.weights(self.form, params["encoder"], contexts), contexts[0], x)

    def _folds(self) -> list[Tree]:
        """The varying part of each fold's own φ."""
        encoder, archetypes = self.params["encoder"], self.params["archetypes"]
        return [{"encoder": take(encoder, n), "archetypes": len(archetypes) * own} for n, own in enumerate(archetypes)]

    def _variation(self, inputs: Inputs) -> Array:
        """The varying part of θ in each fold, (folds, rows, outputs, 1 + predictors)."""
        contexts = self.contexts(inputs)
        each = [phi.encode(own, self.form, contexts) for own in self._folds()]
        return namespace(each).stack(each)


def _jackknife(folds: Array) -> Array:
    return (len(folds) - 1) * folds.var(axis=0)


def drift_inputs(inputs: Inputs, rows: Array = slice(None)) -> Array:
    """The columns whose effect on a hazard may change over time: the predictors, then the context."""
    x = inputs.x if inputs.x.shape[1] <= _MOST_DRIFTING else inputs.x[:, :0]
    return namespace(inputs).concatenate([x[rows], inputs.context[rows]], axis=1)


@precise
def predict(model: Model, x: Array, context: Array, *, gaps: Array = None, upstream: Array = None) -> Array:
    """Expected values, probabilities or latent scores: (rows,) if `y` was a vector, and otherwise (rows, outputs)."""
    model, inputs = alike((model, Inputs.of(x, context, gaps, upstream)))
    found = means(model.heads, model.aux, model.scores(inputs))
    return found[:, 0] if model.vector else found


@precise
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


@precise
def coefficients(model: Model, context: Array, x: Array = None, *, gaps: Array = None, upstream: Array = None) -> Array:
    """Each row's intercept, then its slopes: (rows, 1 + predictors), or (rows, outputs, 1 + predictors).

    A predictor that has a curve needs `x`. Without it, the slope is its average and the intercept is for x = 0.
    """
    values = np.zeros((len(context), model.params["archetypes"].shape[-1] - 1)) if x is None else x
    model, inputs = alike((model, Inputs.of(values, context, gaps, upstream)))
    theta = model.straight(inputs) if x is None else model.coefficients(inputs)
    return theta[:, 0] if model.vector else theta
