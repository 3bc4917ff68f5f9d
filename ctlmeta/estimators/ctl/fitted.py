"""A fitted CTL model: from a table to each row's scores and slopes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core import ctl
from ctlmeta.core.ctl.arms import Assignment, Confounders, overlap, propensities
from ctlmeta.core.ctl.dictionary import Dictionary
from ctlmeta.core.ctl.features import Features, Inputs, spread_sample
from ctlmeta.core.families import Aux
from ctlmeta.core.families.heads import latent
from ctlmeta.core.hashing import Draws
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.targets.target import Target
from ctlmeta.errors import prefixed
from ctlmeta.estimators import units
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.context.contextual import in_chunks, modality_shares
from ctlmeta.estimators.ctl.benefits import Scored
from ctlmeta.estimators.ctl.equation import Equation, fit_equations
from ctlmeta.estimators.ctl.treatment import Treatment
from ctlmeta.estimators.sites.records import Differences, Member, Summary
from ctlmeta.estimators.upstream.inherited import Ends, upstream_slopes

_SKETCH = 9  # a part of the key that the fit does not use


@dataclass(frozen=True)
class Predictor:
    predictors: Encoding
    contexts: Contexts
    model: ctl.Model
    ends: Ends = field(default_factory=dict)

    def inputs(self, table: pd.DataFrame) -> Inputs:
        return self.contexts.inputs(table, self.predictors)

    def scores(self, inputs: Inputs) -> np.ndarray:
        return in_chunks(self.model.scores, inputs, 1000 + 4 * inputs.x.shape[1])

    def scores_and_doubt(self, table: pd.DataFrame, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """A value past the limits may act as the limit does, or carry on along the line. The gap is a variance."""
        scores = self.scores(inputs)
        doubt, rows = np.zeros_like(scores), self.predictors.scaling.at_limit(inputs.x)
        for index, each in enumerate(self.contexts.modalities):
            if each.encoding and each.axes is None:
                rows |= each.encoding.scaling.at_limit(inputs.context[:, self.contexts.owner == index])
        if rows.any():
            opened = replace(self, predictors=self.predictors.opened(), contexts=self.contexts.opened())
            with prefixed(None):
                doubt[rows] = (self.scores(opened.inputs(table[rows])) - scores[rows]) ** 2
        # Held-out residuals show the error of any other outcome's score.
        if (own := latent(self.model.heads)).any() and self.model.posterior is not None:
            doubt += own * in_chunks(self.model.score_variance, inputs, 1000 + 20 * inputs.x.shape[1])
        return scores, doubt

    def scored(self, targets: Sequence[Target], table: pd.DataFrame, inputs: Inputs | None = None) -> list[Scored]:
        inputs = inputs or self.inputs(table)
        scores, each = self.scores(inputs), enumerate(zip(targets, self.model.heads, strict=True))
        return [Scored(target, n, self.model, table, inputs, scores[:, head.columns]) for n, (target, head) in each]

    def slopes(self, table: pd.DataFrame, inputs: Inputs, curved: bool = True) -> np.ndarray:
        """Standardised, (rows, outputs, predictors), with what passes through upstream predictions."""
        slopes = in_chunks(
            self.model.coefficients if curved else self.model.straight, inputs, 1000 + 4 * inputs.x.shape[1]
        )[..., 1:]
        if self.model.published or not inputs.upstream.shape[1]:
            return slopes
        return slopes + self.model.params["effects"][:, -inputs.upstream.shape[1] :] @ self._through(table)

    def with_whole_errors(self, table: pd.DataFrame) -> Predictor:
        """A slope's own weight and what passes through an upstream trade off, so their sum is surer than either."""
        if (root := self.model.posterior) is None or not (count := len(self.contexts.score_owner)):
            return self
        through = np.pad(self._through(table).mean(axis=0), ((0, 0), (1, 0)))
        whole = root[..., : through.shape[1]] + root[..., -count:] @ through
        return replace(self, model=replace(self.model, uncertainty=(whole**2).sum(axis=1)))

    def _through(self, table: pd.DataFrame) -> np.ndarray:
        """The slopes of the upstream predictions, (rows, predictions, predictors), in standard scores."""
        parts = [
            upstream_slopes(each, self.predictors, self.ends, table)
            / np.where(own.scale > 0, own.scale, np.inf)[:, None]
            for each in self.contexts.modalities
            if (own := each.score_scaling)
        ]
        through = np.concatenate(parts, axis=1) * self.predictors.scaling.scale
        return self.model.contrasts.apply(through, 0) if self.model.contrasts else through


@dataclass(frozen=True)
class CTLState:
    targets: tuple[Target, ...]
    predictor: Predictor
    dictionary: Dictionary | None  # the published model has its own
    archetypes: np.ndarray  # (archetypes, outputs, 1 + predictors), in own units
    modality_weights: np.ndarray
    treatment: Treatment | None = None
    equations: tuple[Equation, ...] = ()
    summary: Summary | None = None
    sites: tuple[Member, ...] = ()  # of a combined model
    differences: Differences | None = None

    @classmethod
    def of(
        cls, targets: tuple[Target, ...], predictor: Predictor, count: int | str, table: pd.DataFrame, inputs: Inputs
    ) -> CTLState:
        """With the dictionary and the modality weights, from a sample of the training rows."""
        encoding, slopes, scores = (
            predictor.predictors,
            predictor.slopes(table, inputs, curved=False),
            predictor.scores(inputs),
        )
        if predictor.model.published:
            found, weights = None, predictor.model.subtypes(inputs)
            corners = predictor.model.params["archetypes"][..., 1:]
        else:
            found = Dictionary.fit(slopes.reshape(len(slopes), -1), count)
            weights = found.subtypes(slopes.reshape(len(slopes), -1))
            corners = found.archetypes.reshape(weights.shape[1], *slopes.shape[1:])
        # Context also moves the intercept by itself, so an archetype's is the best fit to its samples'.
        intercepts = units.own_models(targets, encoding, units.filled_values(encoding, table), scores, slopes)[..., 0]
        intercepts = np.linalg.lstsq(weights, intercepts, rcond=1e-6)[0]
        archetypes = np.concatenate([intercepts[..., None], units.own_slopes(targets, encoding, corners)], axis=2)
        return cls(targets, predictor, found, archetypes, modality_shares(predictor.scores, predictor.contexts, inputs))

    def with_equations(self, table: pd.DataFrame, inputs: Inputs, references: Mapping[str, Any]) -> CTLState:
        scored = self.predictor.scored(self.targets, table, inputs)
        return replace(self, equations=fit_equations(scored, self.predictor.predictors, self.contexts, references))

    def with_treatment(self, treatment: Treatment | None, assignment: Assignment | None, inputs: Inputs) -> CTLState:
        if treatment is None or assignment is None:
            return self
        treatment = replace(treatment, arms=assignment.arms, propensity=assignment.weights)
        sample = inputs.rows(spread_sample(len(inputs.x)))
        chances = propensities(assignment.weights, replace(self, treatment=treatment).confounders(sample))
        return replace(self, treatment=replace(treatment, shares=chances.mean(axis=0), overlap=overlap(chances)))

    def discreet(self, key: np.ndarray) -> CTLState:
        """The exact posterior would show the rows' cross-products. Only risks and benefits need one at all."""
        exact = self.treatment.arms.columns if self.treatment and self.treatment.arms else np.zeros(0, int)
        needed = len(exact) or any(each.family.latent or each.family.shares for each in self.targets)
        model = self.predictor.model.sketched(Draws.of(key).part(_SKETCH), exact if needed else None)
        return replace(self, predictor=replace(self.predictor, model=model))

    def confounders(self, inputs: Inputs) -> Confounders:
        features, predictor = self.predictor.model.reader, self.predictor
        assert self.treatment
        assert self.treatment.arms
        assert isinstance(features, Features)
        terms = features.terms(predictor.contexts.sources(predictor.predictors.names))
        return self.treatment.arms.confounders(inputs, features, terms)

    @property
    def aux(self) -> tuple[Aux, ...]:
        return self.predictor.model.aux

    @property
    def contexts(self) -> Contexts:
        return self.predictor.contexts
