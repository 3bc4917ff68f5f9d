"""The default fit's posterior, and what a straight and constant model leaves out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace, pad, softmax, take
from ctlmeta.core.backend import tree_map
from ctlmeta.core.ctl import priors
from ctlmeta.core.ctl.anchors import Anchors
from ctlmeta.core.ctl.basis import Singles
from ctlmeta.core.ctl.bends import Bends, Lines
from ctlmeta.core.ctl.features import Inputs
from ctlmeta.core.ctl.model import Model
from ctlmeta.core.ctl.objective import Rows
from ctlmeta.core.ctl.planning import Ensemble
from ctlmeta.core.families import Aux, Heads
from ctlmeta.core.families.heads import derivatives, owners
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear import laplace

_LOCAL_SHARE = 0.1  # that each local stage keeps in the slopes' variance, however little it has in the blend
# A half-normal prior on the spread of a treatment's standardised slope: benefits may differ by half the score's own.
_VARIATION, _GRID = 0.25**2, 60


class Residuals(NamedTuple):
    """Weighted derivatives of the loss, each (rows, outputs)."""

    gradient: Array
    squares: Array  # of the gradient
    bend: Array


class Informing(NamedTuple):
    """The rows from which errors are taken."""

    design: Array  # the constant, the basis and the features
    likelihoods: list[laplace.Likelihood]  # for each output
    shares: Array  # (outputs,), of the whole table's weight
    rows: Array  # their numbers in it
    subjects: Array  # None where each row is one


def likelihoods(heads: Heads, aux: tuple[Aux, ...], scores: Array, rows: Rows) -> list[laplace.Likelihood]:
    """For each output. The noise is the anchors', unless the blend leaves less of held-out rows."""
    found = []
    for head, own, weights in zip(heads, aux, rows.weights.T, strict=True):
        family, score, y, judged = head.family, scores[:, head.columns], rows.y[:, head.y_columns], rows.fold < FOLDS
        if family.scaled:
            own = tree_map(namespace(own, score).minimum, own, family.update(own, score, y, weights * judged, 0.0))
        each = laplace.Likelihood.of(family, own, score, y, weights)
        found += [one._replace(gradient=one.gradient * judged) for one in each]
    return found


def residuals(heads: Heads, aux: tuple[Aux, ...], scores: Array, rows: Rows) -> Residuals:
    (gradient, bend), counted = derivatives(heads, aux, scores, rows.y), rows.weights[:, owners(heads)]
    return Residuals(counted * gradient, counted * gradient**2, counted * bend)


def find_bends(lines: Lines, features: Array, effects: Array, left: Residuals, noise: Array, variance: Array) -> Bends:
    """Tests each curve on what the blend leaves of held-out rows, with that curve put back in.

    `noise` is each output's, and `variance` that of the features' weights.
    """
    curves = features[:, lines.feature]
    information, squares = left.bend.T @ curves**2, left.squares.T @ curves**2
    score = information * effects[:, lines.feature] - left.gradient.T @ curves
    # Noise that grows with a predictor would pass for a curve.
    trust = 1 / (squares / (information + 1e-9)).clip(1)
    return Bends.found(lines, trust * score, trust * information, variance[:, lines.feature], noise)


def slope_spreads(x: Array, context: Array, left: Residuals, treated: Array, units: Array) -> Array:
    """The variance of each slope between samples, (outputs, predictors). `units` are the scores' variances.

    Most slopes are read as constant, and get only what the rows surely show. A treatment's is read person by person,
    so it gets its posterior mean, which is not zero where the rows are too few to tell.
    """
    xp, (moment, error) = namespace(x, context, left, treated), _spread(x, context, left)
    sure = (moment - error).clip(0)[:, None] + xp.zeros(x.shape[1])
    if not len(treated):
        return sure
    moment, error = (each[:, None] for each in _spread(x[:, treated], context, left))
    grid = (moment.clip(0) + 5 * error) * np.linspace(0, 1, _GRID) ** 2
    chances = softmax(-((grid - moment) ** 2) / (2 * error**2 + 1e-30) - grid / (2 * _VARIATION * units[:, None]))
    marked = (xp.arange(x.shape[1])[:, None] == treated).any(axis=1)
    return xp.where(marked, (chances * grid).sum(axis=1, keepdims=True), sure)


def _spread(x: Array, context: Array, left: Residuals) -> tuple[Array, Array]:
    """By moments, the variance between samples of a usual slope, (outputs,), and its standard error.

    It adds up the squared trends of every slope in every context column, each less its noise. So it shows variation
    that is too thinly spread for any fit to find.
    """
    xp, (first, second) = namespace(x, context, left), (_shared(each) for each in (x, context))
    score, noise, information = (
        (own.T[:, None] * x.T**power) @ context**power for own, power in zip(left, (1, 2, 2), strict=True)
    )
    # Correlated columns show one trend several times over, and a pair that few rows inform is no evidence.
    size = xp.maximum(information, information.mean(axis=(1, 2), keepdims=True)) + 1e-9
    weight = 1 / (xp.outer(first, second) * size**2)
    error = xp.sqrt(2 * (xp.outer(first, second) * (weight * noise) ** 2).sum(axis=(1, 2)))
    return (weight * (score**2 - noise)).sum(axis=(1, 2)) / x.shape[1], error / x.shape[1]


def _shared(columns: Array) -> Array:
    """How many columns' worth each one's squared correlations add up to."""
    unit = columns / ((columns**2).sum(axis=0) + 1e-9) ** 0.5
    return (((unit.T @ unit) ** 2).sum(axis=0) - (columns.shape[1] - 1) / len(columns)).clip(1)


def error_roots(anchors: Anchors, shares: Array, recipe: Ensemble, rows: Informing) -> Array:
    """The posterior of the population's weights on the basis and the features, as a root (outputs, rank, columns).

    Its prior is the stages' mixture, by their `shares` (stages, outputs) in the blend. Their disagreement adds to it.
    """
    xp, shares, size = namespace(anchors, shares), _with_local(shares), 1 + recipe.basis.size
    weights, mean, variance = (each.mean(axis=0) for each in anchors.fits[:3])
    unsure, centre = anchors.unsure.mean(axis=0), (shares * weights).sum(axis=0)
    # The prior's variance is itself in doubt. That moves a weight, and makes a wider prior the expected one.
    wide = (shares * variance * xp.exp(unsure / 2)).sum(axis=0)
    swing = (shares * (weights - mean) ** 2 / variance.clip(1e-30) * unsure).sum(axis=0)
    design, lean = recipe.lines.leaned(rows.design, size, size), None
    if (assignment := recipe.assignment) is not None:
        # As in `unshrinking`, the part of the treatment that context explains says nothing of its effect.
        design, lean = xp.concatenate([design, assignment.expected[rows.rows]], axis=1), assignment.lean
        wide = xp.concatenate([wide, wide[:, 1 + assignment.arms.columns]], axis=1)
        swing = pad(swing, *wide.shape)
    each = zip(rows.likelihoods, wide, swing, rows.shares, strict=True)
    root = xp.stack([laplace.error_root(design, own, prior, rows.subjects, *rest) for own, prior, *rest in each])
    root, extra = xp.split(root, [centre.shape[1]], axis=-1)
    root = root + recipe.lines.curve_weights(root, size) + (0.0 if lean is None else extra @ lean)
    return xp.concatenate([root, (shares**0.5 * (weights - centre)).swapaxes(0, 1)], axis=1)


def on_predictors(draws: Draws, root: Array, anchors: Anchors, shares: Array, singles: Singles) -> tuple[Array, Array]:
    """The root over the predictors themselves, and their variances. Of wide ones, a sketch of it will do."""
    xp, axes, size = namespace(root), singles.basis.axes, 1 + singles.basis.size
    variances = singles.restore((root[..., :size] ** 2).sum(axis=1), power=2)
    if singles.basis.whole:
        return root, variances
    root = laplace.sketch(draws.part(0), root, np.zeros(0, int))
    slopes = singles.restore(root[..., :size])
    if len(axes):
        # What the components do not span keeps its prior variance.
        prior = (_with_local(shares) * anchors.fits.variance[..., 1:2].mean(axis=0)).sum(axis=0)
        free = draws.part(1).normal(root.shape[1], axes.shape[1]) / root.shape[1] ** 0.5
        slopes = slopes + prior[..., None] ** 0.5 * xp.pad(free - free @ axes.T @ axes, ((0, 0), (1, 0)))
        variances = variances + prior * xp.pad((1 - (axes**2).sum(axis=0)).clip(0), (1, 0))
    return xp.concatenate([slopes, root[..., size:]], axis=-1), variances


def with_optimism(model: Model, inputs: Inputs, held_out: Array, rows: Rows) -> Model:
    """`inputs` are those of the first rows."""
    first = slice(len(inputs.x))
    honest, own = (
        residuals(model.heads, model.aux, scores, take(rows, first)).squares.sum(axis=0)
        for scores in (held_out[first], model.scores(inputs))
    )
    return replace(model, info=model.info._replace(optimism=(honest / own.clip(1e-30)).clip(1)))


def _with_local(shares: Array) -> Array:
    shares = (shares + _LOCAL_SHARE * (np.arange(len(shares)) < priors.LOCAL_STAGES)[:, None])[..., None]
    return shares / shares.sum(axis=0)
