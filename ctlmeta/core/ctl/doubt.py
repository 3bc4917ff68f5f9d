"""What the anchors say of the default fit's errors, and of what a straight and constant model leaves out."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace, pad
from ctlmeta.core.ctl import priors
from ctlmeta.core.ctl.anchors import Anchors
from ctlmeta.core.ctl.basis import Singles
from ctlmeta.core.ctl.bends import Bends, Lines
from ctlmeta.core.ctl.objective import Rows
from ctlmeta.core.families import Aux, Heads
from ctlmeta.core.families.heads import derivatives, owners
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear import regressions

_LOCAL_SHARE = 0.1  # that each local stage keeps in the slopes' variance, however little it has in the blend


class Residuals(NamedTuple):
    """Weighted derivatives of the loss, each (rows, outputs)."""

    gradient: Array
    squares: Array  # of the gradient
    bend: Array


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


def slope_spread(x: Array, context: Array, left: Residuals) -> Array:
    """By moments, the variance between samples of a usual slope, (outputs,), less its own standard error.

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
    return ((weight * (score**2 - noise)).sum(axis=(1, 2)) - error).clip(0) / x.shape[1]


def _shared(columns: Array) -> Array:
    """How many columns' worth each one's squared correlations add up to."""
    unit = columns / ((columns**2).sum(axis=0) + 1e-9) ** 0.5
    return (((unit.T @ unit) ** 2).sum(axis=0) - (columns.shape[1] - 1) / len(columns)).clip(1)


def slope_variance(anchors: Anchors, shares: Array, singles: Singles) -> Array:
    """Posterior variance of the population's slopes: within the stages, and between them.

    `shares` is the stages' in the blend, (stages, outputs).
    """
    basis, size, shares = singles.basis, 1 + singles.basis.size, _with_local(shares)
    means = singles.restore(anchors.fits.weights[..., :size].mean(axis=0))
    within = singles.restore(anchors.uncertainty[..., :size].mean(axis=0), power=2)
    if len(basis.axes):
        # What the components do not span keeps its prior variance.
        unspanned = (1 - (basis.axes**2).sum(axis=0)).clip(0)
        within = within + anchors.fits.variance[..., 1:2].mean(axis=0) * pad(unspanned[::-1], within.shape[-1])[::-1]
    return (shares * (within + (means - (shares * means).sum(axis=0)) ** 2)).sum(axis=0)


def posterior(draws: Draws, anchors: Anchors, shares: Array, singles: Singles, kept: Array) -> Array:
    """A root of that same posterior's covariance, over the constant, the predictors and the `kept` features."""
    xp, (axes, size), shares = (
        namespace(anchors, shares),
        (singles.basis.axes, 1 + singles.basis.size),
        _with_local(shares),
    )
    means = anchors.fits.weights.mean(axis=0)
    between = (means - (shares * means).sum(axis=0))[:, :, None] * draws.normal(*anchors.draws.shape[:-1], 1)
    each = xp.concatenate(list((shares[..., None] ** 0.5 * (anchors.draws + between)).sum(axis=1)), axis=1)
    slopes = singles.restore(each[..., :size])
    if len(axes):
        free = draws.part(0).normal(regressions.DRAWS, axes.shape[1])
        spread = (shares * anchors.fits.variance[..., 1:2].mean(axis=0)).sum(axis=0)[..., None] ** 0.5
        slopes = slopes + spread * xp.pad(free - free @ axes.T @ axes, ((0, 0), (1, 0)))
    return regressions.posterior_root(xp.concatenate([slopes, each[..., size:] * kept[:, None]], axis=-1))


def _with_local(shares: Array) -> Array:
    shares = (shares + _LOCAL_SHARE * (np.arange(len(shares)) < priors.LOCAL_STAGES)[:, None])[..., None]
    return shares / shares.sum(axis=0)
