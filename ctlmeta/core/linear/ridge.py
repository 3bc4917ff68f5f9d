"""Ridge, logistic and softmax regression whose penalties are learned from the data.

Each weight has a normal prior. Columns in one group share its variance, which MacKay's fixed point
moves toward the highest marginal likelihood. A fit passes through several stages of priors, each
starting from the last, and returns every stage as a candidate.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import solve_triangular

from ctlmeta.core import losses
from ctlmeta.core.arrays import Array

FIXED = 1e6  # a strength at which the data cannot move a variance
_ITERATIONS = 4
_STEP_SIZES = np.array([1.0, 0.5, 0.2, 0.05], np.float32)
_CURVATURE_ROWS = 16_384  # the gradient is exact, so a sample of rows gives curvature enough


class Prior(NamedTuple):
    """One stage. Every field has an entry for each column."""

    mean: Array  # (outputs, columns)
    scale: Array  # the variance is expected at scale × (the last stage's variance) ** inherit; 0 fixes the weight
    inherit: Array
    strength: Array  # how many well-measured weights that expectation is worth
    group: Array  # below the number of columns


class Fit(NamedTuple):
    weights: Array  # (outputs, columns)
    variance: Array  # (columns,), of the prior
    uncertainty: Array  # (outputs, columns), posterior variance of each weight
    noise: Array  # residual variance; 1 for classes
    freedom: Array  # effective number of weights, for each output


def fit(design: Array, y: Array, weights: Array, stages: Prior, head: losses.Head) -> Fit:
    """Fit y (rows, outputs) on design (rows, columns) at each stage. Shuffle long tables first."""
    heads, continuous, columns = (head,), head.kind == "continuous", design.shape[1]
    half = 0.5 if continuous else 1.0  # turns a loss into a negative log likelihood
    constant = _curvature_matrix(design, weights)[None] if continuous else None

    def iterate(prior: Prior, expected: Array, state: Fit, variance: Array) -> tuple[Fit, Array]:
        spread, scores = jnp.sqrt(variance), design @ state.weights.T
        curvature = constant
        if curvature is None:
            bend = weights * losses.curvature(scores, heads).T
            curvature = jax.vmap(_curvature_matrix, in_axes=(None, 0))(design, bend)
        # In units of the prior's spread the system is well conditioned, and a variance of zero is harmless.
        system = curvature * jnp.outer(spread, spread) / state.noise
        inverse_root = jax.vmap(_inverse_root)(system)
        remaining = (inverse_root**2).sum(axis=1)

        position = (state.weights - prior.mean) / jnp.where(spread > 0, spread, 1.0)
        residuals = weights[:, None] * (y - losses.responses(scores, heads)) / state.noise
        gradient = residuals.T @ design * spread - position
        direction = (inverse_root * (inverse_root * gradient[:, None]).sum(axis=2, keepdims=True)).sum(axis=1)
        # Newton's step overshoots where classes are nearly separable, so take the best of a few lengths.
        sizes = _STEP_SIZES[:, None, None]
        trials = scores + sizes * (design @ (direction * spread).T)
        # Rows' changes are summed, as in a long table the rounding of two totals would hide their difference.
        before = losses.row_losses(scores, y, heads)[..., 0]
        changes = (losses.row_losses(trials, y, heads)[..., 0] - before) @ weights
        best = jnp.argmin(half * changes / state.noise + 0.5 * ((position + sizes * direction) ** 2).sum((1, 2)))
        offset = (position + jnp.asarray(_STEP_SIZES)[best] * direction) * spread

        measured = (1 - remaining).clip(0)
        freedom = measured.sum(axis=1)
        noise = state.noise
        if continuous:
            error = before @ weights + changes[best]
            noise = jnp.maximum((error + 0.1) / (jnp.maximum(weights.sum() - freedom[0], 0) + 0.5), 1e-4)

        def pooled(values: Array) -> Array:
            return jax.ops.segment_sum(values.sum(axis=0), prior.group, columns)[prior.group]

        learned = (pooled(offset**2) + prior.strength * expected) / (pooled(measured) + prior.strength)
        fitted = Fit(prior.mean + offset, variance, remaining * variance, noise, freedom)
        return fitted, jnp.where(expected > 0, learned, 0.0)

    def stage(state: Fit, prior: Prior) -> tuple[Fit, Fit]:
        expected = prior.scale * state.variance**prior.inherit
        start = state._replace(weights=jnp.where(expected > 0, state.weights, prior.mean))
        state, _ = jax.lax.fori_loop(
            0, _ITERATIONS, lambda _, carry: iterate(prior, expected, *carry), (start, expected)
        )
        return state, state

    zeros = jnp.zeros((y.shape[1], columns), design.dtype)
    start = Fit(zeros, zeros[0] + 1, zeros, jnp.asarray(half, design.dtype), zeros[:, 0])
    return jax.lax.scan(stage, start, stages)[1]


class Rows(NamedTuple):
    design: Array  # (rows, columns)
    y: Array  # (problems, rows, outputs), zero where unknown
    weights: Array  # (problems, rows), zero where unknown
    fold: Array  # (rows,)


class Member(NamedTuple):
    problem: Array
    fold: Array  # the rows of this fold are left out
    stages: Prior


def fit_member(member: Member, rows: Rows, head: losses.Head) -> Fit:
    weights = rows.weights[member.problem] * (rows.fold != member.fold)
    return fit(rows.design, rows.y[member.problem], weights, member.stages, head)


@sequential_vmap
def _inverse_root(system: Array) -> Array:
    """The inverse Cholesky factor of `system` + I.

    On a CPU, JAX factors a batch by waiting on XLA's own threads, and fits that do so at once can deadlock.
    """
    identity = jnp.eye(len(system), dtype=system.dtype)
    root = jax.lax.linalg.cholesky(system * (1 + 4e-6 * identity) + identity, symmetrize_input=False)
    return solve_triangular(root, identity, lower=True)


def _curvature_matrix(design: Array, weights: Array) -> Array:
    sample, sampled = design[:_CURVATURE_ROWS], weights[:_CURVATURE_ROWS]
    matrix = (sample.T * sampled) @ sample
    if len(design) <= _CURVATURE_ROWS:
        return matrix
    matrix *= weights.sum() / jnp.maximum(sampled.sum(), 1e-6)
    # A rare column may be missing from the sample. Squaring in blocks saves a copy of the whole design.
    blocks = math.gcd(len(design), 32)
    parts = design.reshape(blocks, -1, design.shape[1]), weights.reshape(blocks, -1)
    squares = jax.lax.map(lambda part: part[1] @ part[0] ** 2, parts).sum(axis=0)
    return matrix + jnp.diag((squares - jnp.diag(matrix)).clip(0))
