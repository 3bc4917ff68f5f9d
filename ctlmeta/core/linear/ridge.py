"""Regression in any family, with penalties that are learned from the data.

Each weight has a normal prior. Columns in one group share a factor on its variance, which MacKay's fixed point
moves toward the highest marginal likelihood. A fit passes through several stages of priors, each
starting from the last, and returns every stage as a candidate. On NumPy arrays it needs no compilation.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, inverse_root, mapped, namespace, scan, segment_sum, sigmoid
from ctlmeta.core.backend import tree_map
from ctlmeta.core.families import Aux, Family

FIXED = 1e6  # a strength at which the data cannot move a variance
ITERATIONS = 4  # in each stage
CURVATURE_ROWS = 16_384  # the gradient is exact, so a sample of rows gives curvature enough
_STEP_SIZES = np.array([1.0, 0.5, 0.2, 0.05], np.float32)


class Prior(NamedTuple):
    """One stage. Every field has an entry for each column."""

    mean: Array  # (outputs, columns)
    scale: Array  # the variance is expected at scale × (the last stage's variance) ** inherit; 0 fixes the weight
    inherit: Array
    strength: Array  # how many well-measured weights that expectation is worth
    group: Array  # below the number of columns
    slab: Array  # the variance of a weight that is far from its mean, as one in two fits has; 0 for no such chance


class Fit(NamedTuple):
    weights: Array  # (outputs, columns)
    variance: Array  # (columns,), of the prior
    uncertainty: Array  # (outputs, columns), posterior variance of each weight
    aux: Aux
    freedom: Array  # effective number of weights, for each output
    draws: Array = None  # (outputs, draws, columns) from the posterior, less its mean
    unsure: Array = None  # (columns,), the variance of the log of the prior's variance

    def by_column(self, function: Callable[[Array], Array]) -> Fit:
        """With `function` applied to each field whose last axis is the columns."""
        names = "weights", "variance", "uncertainty", "draws", "unsure"
        return self._replace(**tree_map(function, {name: getattr(self, name) for name in names}))


class _Step(NamedTuple):
    """Newton's, in units of the prior's spread. The first two lead with the outputs."""

    direction: Array
    root: Array  # of the posterior covariance, rootᵀ root
    coupled: Array = None  # (parameters, columns) of a latent family; see `Family.coupling`


class _Problem(NamedTuple):
    design: Array
    y: Array
    weights: Array
    family: Family
    gram: Array  # None unless the curvature is the same in every row


def fit(design: Array, y: Array, weights: Array, stages: Prior, family: Family, noise: Array = None) -> Fit:
    """Fit y on design (rows, columns), whose first column is the constant, at each stage. Shuffle long tables first.

    `noise` is standard normal, (stages, draws, columns), and becomes the draws.
    """
    xp = namespace(design, y, weights, stages)
    design, y, weights, stages = tree_map(xp.asarray, (design, y, weights, stages))
    problem = _Problem(design, y, weights, family, _curvature_matrix(design, weights) if family.scaled else None)

    def stage(state: Fit, given: tuple[Prior, Array]) -> tuple[Fit, Fit]:
        prior, expected = given[0], given[0].scale * state.variance ** given[0].inherit
        start = state._replace(weights=xp.where(expected > 0, state.weights, prior.mean))
        iterate = partial(_iterate, problem, prior, expected, given[1])
        first = start, expected, 0 * expected
        (state, *_), _ = scan(lambda carry, _: (iterate(*carry), None), first, np.zeros(ITERATIONS))
        return state, state

    zeros = xp.zeros((family.width, design.shape[1]), design.dtype)
    first = xp.where(_constant(design), family.origin(y, weights)[:, None], zeros)
    draws = None if noise is None else noise[0] * zeros[:, None]
    start = Fit(first, zeros[0] + 1, zeros, family.start(y, weights), zeros[:, 0], draws, zeros[0])
    return scan(stage, start, (stages, noise))[1]


def continued(stage: Prior) -> Prior:
    """A stage that goes on from where this one ends, for a fit that needs more steps."""
    return stage._replace(scale=1.0 * (stage.scale > 0), inherit=1.0 + 0 * stage.inherit)


def gram(design: Array, weights: Array) -> Array:
    """XᵀWX, for weights that are not negative. NumPy does half the work for a matrix times its own transpose."""
    if namespace(design, weights) is np:
        return (scaled := design * weights[:, None].clip(0) ** 0.5).T @ scaled
    return (design.T * weights) @ design


def learned_variance(prior: Prior, expected: Array, offset: Array, measured: Array) -> Array:
    """MacKay's update, v = v₀ (Σ w²/v₀ + s) / (Σ γ + s), with each sum over a group."""
    squares = _pooled(prior, offset**2 / namespace(expected).where(expected > 0, expected, np.inf))
    return expected * (squares + prior.strength) / (_pooled(prior, measured) + prior.strength)


def yielding(slab: Array, usual: Array, variance: Array, offset: Array, measured: Array) -> Array:
    """The extra variance that gives each weight its posterior mean under a spike and a slab.

    The slab is at least as wide as what the data say of the weight, so one that is clearly far off is hardly shrunk.
    """
    if namespace(slab) is np and not slab.any():
        return slab
    xp, share = namespace(slab, offset), measured.mean(axis=0).clip(1e-5, 1 - 1e-5)
    precision = share / (1 - share) / xp.where(variance > 0, variance, 1.0)
    squares = ((offset / share) ** 2).mean(axis=0) * precision
    near, far = usual * precision, xp.maximum((usual + slab) * precision, squares)
    evidence = len(offset) / 2 * (squares / (1 + near) - squares / (1 + far) - xp.log((1 + far) / (1 + near)))
    chance = sigmoid(evidence - xp.log(2 * (slab > 0).sum(dtype=slab.dtype).clip(1)))
    kept = (1 - chance) / (1 + near) + chance / (1 + far)
    return ((1 / kept - 1) / precision - usual).clip(0) * (slab > 0) * (usual > 0)


def _pooled(prior: Prior, values: Array) -> Array:
    return segment_sum(values.sum(axis=0), prior.group, len(prior.group))[prior.group]


def _iterate(
    problem: _Problem, prior: Prior, expected: Array, noise: Array, state: Fit, usual: Array, extra: Array
) -> tuple[Fit, Array, Array]:
    """One Newton step in the weights, then the family's own parameters, then the two parts of the prior's variances."""
    (design, y, weights, family, _), xp, variance = problem, namespace(state), usual + extra
    # In units of the prior's spread the system is well conditioned, and a variance of zero is harmless.
    spread, scores = xp.sqrt(variance * ~(_constant(design) & family.latent)), design @ state.weights.T
    position = (state.weights - prior.mean) / xp.where(spread > 0, spread, 1.0)
    direction, root, coupled = _newton(problem, state.aux, scores, spread, position)

    # Newton's step overshoots where classes are nearly separable, so take the best of a few lengths.
    sizes, move = _STEP_SIZES[:, None, None], design @ (direction * spread).T
    # Rows' changes are summed, as in a long table the rounding of two totals would hide their difference.
    changes = (family.loss(state.aux, scores + sizes * move, y) - family.loss(state.aux, scores, y)) @ weights
    totals = changes + 0.5 * ((position + sizes * direction) ** 2).sum((1, 2))
    if family.latent:
        totals -= 0.5 * _STEP_SIZES**2 * ((coupled @ (direction * spread).T) ** 2).sum()
    size = xp.asarray(_STEP_SIZES)[xp.argmin(xp.where(xp.isnan(totals), np.inf, totals))]
    remaining = xp.einsum("orc,orc->oc", root, root)  # the share of each weight's prior variance
    offset, measured = (position + size * direction) * spread, (1 - remaining).clip(0)

    aux = family.update(state.aux, scores + size * move, y, weights, measured[0].sum())
    draws = None if noise is None else noise @ root * spread
    if draws is not None and family.latent:
        draws = centred(draws, coupled)
    unsure = 2 / (_pooled(prior, measured) + prior.strength)
    fitted = Fit(prior.mean + offset, variance, remaining * spread**2, aux, measured.sum(axis=1), draws, unsure)
    near = usual / xp.where(variance > 0, variance, 1.0)
    learned = learned_variance(prior, expected, offset * near, measured * near)
    # It only grows, or two correlated columns would take turns.
    return fitted, learned, xp.maximum(extra, yielding(prior.slab, usual, variance, offset, measured))


def centred(errors: Array, coupled: Array) -> Array:
    """A latent family's own parameters are surest at the rows that inform them most, so its scores are right there."""
    return errors - (errors @ surest(coupled))[..., None] * _constant(coupled)


def surest(coupled: Array) -> Array:
    """That row of the design."""
    return coupled[:, 0] @ coupled / (coupled[:, 0] @ coupled[:, 0] + 1e-9)


def _constant(design: Array) -> np.ndarray:
    return np.arange(design.shape[1]) == 0


def _newton(problem: _Problem, aux: Aux, scores: Array, spread: Array, position: Array) -> _Step:
    (design, y, weights, family, constant), xp = problem, namespace(scores)
    (gradient, bend), coupled = (each.astype(scores.dtype) for each in family.derivatives(aux, scores, y)), None
    if constant is None:
        curvature = mapped(partial(_curvature_matrix, design), weights * bend.T)
    else:
        curvature = bend[0, 0] * constant[None]
    if family.latent:
        # From the same sample as the curvature, or their difference could be indefinite.
        rows = slice(CURVATURE_ROWS)
        share = (weights[rows] @ bend[rows, 0]).clip(1e-6) / (weights @ bend[:, 0]).clip(1e-6)
        coupling = family.coupling(aux, scores[rows], y[rows], weights[rows]).astype(scores.dtype)
        coupled = coupling.T @ design[rows] / share**0.5
        curvature -= coupled.T @ coupled
    root = mapped(inverse_root, curvature * spread[:, None] * spread)
    descent = -(weights * gradient.T) @ design * spread - position
    return _Step(xp.vecmat(xp.matvec(root, descent), root), root, coupled)


def _curvature_matrix(design: Array, weights: Array) -> Array:
    sample, sampled = design[:CURVATURE_ROWS], weights[:CURVATURE_ROWS]
    matrix = gram(sample, sampled)
    if len(design) <= CURVATURE_ROWS:
        return matrix
    matrix *= weights.sum() / sampled.sum().clip(1e-6)
    # A rare column may be missing from the sample. Squaring in blocks saves a copy of the whole design.
    blocks = math.gcd(len(design), 32)
    parts = design.reshape(blocks, -1, design.shape[1]), weights.reshape(blocks, -1)
    squares = scan(lambda _, part: (None, part[1] @ part[0] ** 2), None, parts)[1].sum(axis=0)
    return matrix + namespace(matrix).diag((squares - matrix.diagonal()).clip(0))
