"""From prepared rows to a fitted CTL model, by either recipe."""

import numpy as np
import pandas as pd

from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.targets.target import Target, heads_of
from ctlmeta.estimators import units
from ctlmeta.estimators.conformal import Conformal
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.context.contextual import modality_shares
from ctlmeta.estimators.ctl import dictionary
from ctlmeta.estimators.ctl.blending import fit_ensemble
from ctlmeta.estimators.ctl.ensemble import Ensemble
from ctlmeta.estimators.ctl.features import Inputs, Training
from ctlmeta.estimators.ctl.fitted import CTLState, Predictor
from ctlmeta.estimators.ctl.paper import Published, fit_published
from ctlmeta.options import CTLOptions


def fit_predictor(
    rng: np.random.Generator,
    options: CTLOptions,
    targets: tuple[Target, ...],
    encoding: Encoding,
    contexts: Contexts,
    training: Training,
) -> tuple[Predictor, tuple[Conformal | None, ...]]:
    model: Ensemble | Published
    if options.recipe == "paper":
        model, rows = fit_published(rng, options, targets, contexts, training)
        held_out = Predictor(encoding, contexts, model).scores(training.inputs.rows(rows))
    else:
        model, rows, held_out = fit_ensemble(rng, options, targets, encoding.names, contexts, training)
    intervals = tuple(
        Conformal.fit(held_out[:, head.start], training.y[rows, head.start], training.weights[rows, number])
        if head.kind == "continuous"
        else None
        for number, head in enumerate(heads_of(targets))
    )
    return Predictor(encoding, contexts, model), intervals


def describe(
    options: CTLOptions,
    targets: tuple[Target, ...],
    intervals: tuple[Conformal | None, ...],
    predictor: Predictor,
    table: pd.DataFrame,
    inputs: Inputs,
) -> CTLState:
    """Add the dictionary and the modality weights, from a sample of the training rows."""
    encoding, slopes, scores = predictor.predictors, predictor.slopes(table, inputs), predictor.scores(inputs)
    if isinstance(predictor.model, Published):
        found, weights = None, predictor.model.subtypes(inputs)
        corners = predictor.model.params["archetypes"][..., 1:]
    else:
        found = dictionary.Dictionary.fit(slopes.reshape(len(slopes), -1), options.n_archetypes)
        weights = found.subtypes(slopes.reshape(len(slopes), -1))
        corners = found.archetypes.reshape(weights.shape[1], *slopes.shape[1:])
    # Context also moves the intercept by itself, so an archetype's is the best fit to its samples'.
    intercepts = units.own_models(targets, encoding, units.filled_values(encoding, table), scores, slopes)[..., 0]
    intercepts = np.linalg.lstsq(weights, intercepts, rcond=1e-6)[0]
    archetypes = np.concatenate([intercepts[..., None], units.own_slopes(targets, encoding, corners)], axis=2)
    shares = modality_shares(predictor.scores, predictor.contexts, inputs)
    return CTLState(targets, intervals, predictor, found, archetypes, shares)
