"""A fitted CTL model: from a table to each row's scores and slopes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctlmeta.data.encoding import Encoding
from ctlmeta.data.targets import Target
from ctlmeta.estimators.conformal import Conformal
from ctlmeta.estimators.ctl.contexts import Contexts
from ctlmeta.estimators.ctl.contextual import in_chunks
from ctlmeta.estimators.ctl.dictionary import Dictionary
from ctlmeta.estimators.ctl.ensemble import Ensemble
from ctlmeta.estimators.ctl.features import Inputs
from ctlmeta.estimators.ctl.paper import Published


@dataclass(frozen=True)
class Predictor:
    predictors: Encoding
    contexts: Contexts
    model: Ensemble | Published

    def inputs(self, table: pd.DataFrame) -> Inputs:
        return Inputs.of(*self.predictors.transform(table), self.contexts.transform(table))

    def scores(self, inputs: Inputs) -> np.ndarray:
        return in_chunks(self.model.scores, inputs, 1000 + 4 * inputs.x.shape[1])

    def slopes(self, table: pd.DataFrame, inputs: Inputs) -> np.ndarray:
        """Standardised, (rows, outputs, predictors).

        An upstream CTL model's prediction is itself linear in its predictors. Its slopes on those that
        this model shares are added in, so that a coefficient is the whole effect of its predictor.
        """
        slopes = in_chunks(self.model.coefficients, inputs, 1000 + 4 * inputs.x.shape[1])[..., 1:]
        if not isinstance(self.model, Ensemble) or not inputs.upstream.shape[1]:
            return slopes
        weights = self.model.upstream_weights[:, -inputs.upstream.shape[1] :]
        places = {name: index for index, name in enumerate(self.predictors.names)}
        for index, modality in enumerate(self.contexts.modalities):
            upstream, scaling = modality.upstream, modality.score_scaling
            if not (upstream and scaling and getattr(upstream.model, "method", "") == "ctl"):
                continue
            theirs: Encoding = upstream.model.state_.predictor.predictors
            own_units = upstream.model._own_slopes(upstream.renamed(table))
            gain = weights[:, self.contexts.score_owner == index] / np.where(scaling.scale > 0, scaling.scale, np.inf)
            for column, (name, owner) in enumerate(zip(theirs.names, theirs.owners, strict=True)):
                source = theirs.columns[owner]
                if (place := places.get(upstream.local(source) + name.removeprefix(source))) is not None:
                    slopes[..., place] += own_units[..., column] @ gain.T * self.predictors.scaling.scale[place]
        return slopes


@dataclass(frozen=True)
class CTLState:
    targets: tuple[Target, ...]
    intervals: tuple[Conformal | None, ...]
    predictor: Predictor
    dictionary: Dictionary | None  # the published model has its own
    archetypes: np.ndarray  # (archetypes, outputs, 1 + predictors), in own units
    modality_weights: np.ndarray

    @property
    def contexts(self) -> Contexts:
        return self.predictor.contexts
