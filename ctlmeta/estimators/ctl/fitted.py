"""A fitted CTL model: from a table to each row's scores and slopes."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.targets.target import Target
from ctlmeta.errors import prefixed
from ctlmeta.estimators.conformal import Conformal
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.context.contextual import in_chunks
from ctlmeta.estimators.ctl.dictionary import Dictionary
from ctlmeta.estimators.ctl.ensemble import Ensemble
from ctlmeta.estimators.ctl.features import Inputs
from ctlmeta.estimators.ctl.paper import Published
from ctlmeta.estimators.upstream.inherited import Ends, upstream_slopes


@dataclass(frozen=True)
class Predictor:
    predictors: Encoding
    contexts: Contexts
    model: Ensemble | Published
    ends: Ends = field(default_factory=dict)

    def inputs(self, table: pd.DataFrame) -> Inputs:
        return Inputs.of(*self.predictors.transform(table), self.contexts.transform(table))

    def scores(self, inputs: Inputs) -> np.ndarray:
        return in_chunks(self.model.scores, inputs, 1000 + 4 * inputs.x.shape[1])

    def scores_and_doubt(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """A value past the limits may act as the limit does, or carry on along the line. The gap is a variance."""
        inputs = self.inputs(table)
        scores = self.scores(inputs)
        doubt, rows = np.zeros_like(scores), self.predictors.scaling.at_limit(inputs.x)
        for index, each in enumerate(self.contexts.modalities):
            if each.encoding and each.axes is None:
                rows |= each.encoding.scaling.at_limit(inputs.context[:, self.contexts.owner == index])
        if rows.any():
            opened = replace(self, predictors=self.predictors.opened(), contexts=self.contexts.opened())
            with prefixed(None):
                doubt[rows] = (self.scores(opened.inputs(table[rows])) - scores[rows]) ** 2
        return scores, doubt

    def slopes(self, table: pd.DataFrame, inputs: Inputs) -> np.ndarray:
        """Standardised, (rows, outputs, predictors), with what passes through upstream predictions."""
        slopes = in_chunks(self.model.coefficients, inputs, 1000 + 4 * inputs.x.shape[1])[..., 1:]
        if not isinstance(self.model, Ensemble) or not inputs.upstream.shape[1]:
            return slopes
        weights = self.model.upstream_weights[:, -inputs.upstream.shape[1] :]
        for index, modality in enumerate(self.contexts.modalities):
            if scaling := modality.score_scaling:
                gain = weights[:, self.contexts.score_owner == index] / np.where(
                    scaling.scale > 0, scaling.scale, np.inf
                )
                through = upstream_slopes(modality, self.predictors, self.ends, table)
                slopes += gain @ through * self.predictors.scaling.scale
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
