"""A fitted CTL model of either recipe, and what it says of rows."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from ctlmeta.core.arrays import Array, Tree, alike, namespace, record, static, take, with_constant
from ctlmeta.core.ctl import phi
from ctlmeta.core.ctl.features import Features, Inputs, Modalities
from ctlmeta.core.families import Aux, Heads
from ctlmeta.core.families.heads import means

MISSED = 3.5  # set so that intervals cover planted coefficients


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
        theta = phi.encode(self.params, self.form, self.contexts(inputs))
        if self.threshold is None:
            return theta
        return theta * ((abs(theta) >= self.threshold[:, None]) | (np.arange(theta.shape[2]) == 0))

    def scores(self, inputs: Inputs) -> Array:
        """x·θ, (rows, outputs)"""
        x, contexts = with_constant(inputs.x), self.contexts(inputs)
        if self.threshold is not None:
            return (self.coefficients(inputs) * x[:, None]).sum(axis=2)
        return phi.scores(self.params, phi.weights(self.form, self.params["encoder"], contexts), contexts[0], x)

    def errors(self, inputs: Inputs) -> Array:
        """Standard errors of the default's slopes: the anchor's posterior, and a jackknife over folds for the rest."""
        return (self.uncertainty[:, 1:] + self._variation(inputs)[1]) ** 0.5

    def with_missed_variation(self, sample: Inputs) -> "Model":
        """Where folds disagree on the variation, all have also shrunk much of it away, which no jackknife sees."""
        mean, jackknife = self._variation(sample)
        noise, found = jackknife.mean(axis=(0, 2)), mean.var(axis=0).mean(axis=1)
        return replace(self, uncertainty=self.uncertainty + (MISSED * noise**2 / (noise + found + 1e-20))[:, None])

    def _variation(self, inputs: Inputs) -> tuple[Array, Array]:
        """The varying part of the slopes, and its jackknife variance."""
        varying, contexts = {name: self.params[name] for name in ("encoder", "archetypes")}, self.contexts(inputs)
        folds = len(varying["archetypes"])
        each = [folds * phi.encode(take(varying, fold), self.form, contexts)[..., 1:] for fold in range(folds)]
        stacked = namespace(each).stack(each)
        return stacked.mean(axis=0), (folds - 1) * stacked.var(axis=0)


@jax.default_matmul_precision("highest")
def predict(model: Model, x: Array, context: Array, *, gaps: Array = None, upstream: Array = None) -> Array:
    """Expected values or probabilities: (rows,) if `y` was a vector, and otherwise (rows, outputs)."""
    model, inputs = alike((model, Inputs.of(x, context, gaps, upstream)))
    found = means(model.heads, model.aux, model.scores(inputs))
    return found[:, 0] if model.vector else found


@jax.default_matmul_precision("highest")
def coefficients(model: Model, context: Array, *, gaps: Array = None, upstream: Array = None) -> Array:
    """Each row's intercept, then its slopes: (rows, 1 + predictors), or (rows, outputs, 1 + predictors)."""
    x = np.zeros((len(context), model.params["archetypes"].shape[-1] - 1))
    model, inputs = alike((model, Inputs.of(x, context, gaps, upstream)))
    theta = model.coefficients(inputs)
    return theta[:, 0] if model.vector else theta
