"""The loss of each kind of network, and one member's training.

Each kind's networks form a convex set, so archetypes that are valid make every sample's network valid.
Each loss is quadratic in the network, so none needs a matrix for each row.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
lazy import jax.numpy as jnp

from ctlmeta.core import losses, training
from ctlmeta.core.arrays import Array, Tree, namespace, segment_sum
from ctlmeta.core.ctl import phi

SYMMETRIC = ("correlation", "markov")
_LEAST_EIGENVALUE = 0.02
WARM_UP = 0.3  # share of the steps over which the penalties on variation grow
RATE = 0.1
_DEVIATION_STRIDE, _SHIFT_STRIDE = 0.2, 0.06  # the size of an edge's step, for each unit of a parameter


def row_losses(kind: str, archetypes: Array, weights: Array, z: Array) -> Array:
    """ℓ_U for each row and variable, averaged over variables.

    `archetypes` is (archetypes, variables, variables), with entry (i, j) the edge from i to j. `weights`
    is (archetypes, rows), and `z` is (rows, variables).
    """
    xp, (count, size, _) = namespace(archetypes, weights, z), archetypes.shape
    each = (xp.swapaxes(archetypes, 1, 2).reshape(count * size, size) @ z.T).reshape(count, size, len(z))
    product = (weights[:, None] * each).sum(axis=0)
    if kind == "markov":
        # Score matching: like the Gaussian likelihood it is least at the true precision, with no determinant.
        return ((product**2).sum(axis=0) - 2 * xp.trace(archetypes, axis1=1, axis2=2) @ weights) / size
    if kind == "correlation":
        # The error of predicting each variable from each other one alone.
        pairs = xp.einsum("kij,lij->kli", archetypes, archetypes).reshape(count**2, size) @ (z**2).T
        squares = (pairs * (weights[:, None] * weights).reshape(count**2, len(z))).sum(axis=0)
        return (size * (z**2).sum(axis=1) - 2 * (product * z.T).sum(axis=0) + squares) / (size * (size - 1))
    return losses.squared_loss(product, z.T).mean(axis=0)


def make_valid(kind: str, networks: np.ndarray) -> np.ndarray:
    """The nearby positive definite matrices, with a unit diagonal for correlations."""
    if kind not in SYMMETRIC:
        return networks
    sizes, axes = np.linalg.eigh(networks)
    raised = networks + (axes * (_LEAST_EIGENVALUE - sizes).clip(0)[..., None, :]) @ np.swapaxes(axes, -1, -2)
    raised = (raised + np.swapaxes(raised, -1, -2)) / 2
    if kind == "markov":
        return raised
    spread = np.sqrt(np.diagonal(raised, axis1=-2, axis2=-1))
    return raised / (spread[..., :, None] * spread[..., None, :])


class Rows(NamedTuple):
    z: Array  # (rows, variables)
    features: Array  # (rows, features)
    weights: Array  # (rows,)
    fold: Array  # (rows,)


class Shared(NamedTuple):
    rows: Rows
    starts: Array  # (steps,), of each step's minibatch
    group: Array  # (features,); features in a group are penalised together


class Member(NamedTuple):
    fold: Array
    population: Array  # the start, (variables, variables)
    free: Array  # (variables, variables), 1 for the entries that are learned
    layer: Tree  # the start
    attention: Array  # like the encoder's kernel: prior variances, 0 for weights not in use
    deviations: Array  # the start, (archetypes, variables, variables)
    sparsity: Array  # the two penalties are in standard errors of an edge
    sameness: Array
    restraint: Array  # on each context column's encoder weights


class Fitted(NamedTuple):
    layer: Tree
    population: Array
    deviations: Array
    diverged: Array


def fit_member(member: Member, shared: Shared, structure: tuple[str, int]) -> Fitted:
    steps, start = len(shared.starts), (jnp.zeros_like(member.population), member.deviations, member.layer)
    batches = jnp.arange(steps, dtype=jnp.int32), shared.starts
    result = training.train(
        start, batches, partial(objective, member, shared, structure), training.annealed_adam(RATE, steps)
    )
    return Fitted(*_assemble(member, structure[0], result.params), result.diverged)


def objective(
    member: Member, shared: Shared, structure: tuple[str, int], params: Tree, at: tuple[Array, Array]
) -> Array:
    """Penalties are on edges: on the population's, and on the length of each edge's deviations."""
    (kind, batch), (step, start), size = structure, at, len(member.population)
    rows, total = (
        training.window(shared.rows, start, batch),
        jnp.sum(shared.rows.weights * (shared.rows.fold != member.fold)),
    )
    layer, population, deviations = _assemble(member, kind, params)
    each = row_losses(kind, population + deviations, phi.weights(phi.DIRECT, {"e0": layer}, [rows.features]), rows.z)
    # Turns the loss into one whose curvature in a single edge is about the number of rows.
    scale = {"correlation": size * (size - 1) / 4, "markov": size / 4}.get(kind, size / 2) * total
    misfit = scale * losses.masked_mean(each, rows.weights * (rows.fold != member.fold))

    edges = member.free * (1 - jnp.eye(size)) * (0.5 if kind in SYMMETRIC else 1.0)
    sparse = member.sparsity * jnp.sqrt(total) * (edges * abs(population)).sum()
    lengths = jnp.maximum(edges, jnp.eye(size) * member.free) * jnp.sqrt((deviations**2).mean(axis=0) + 1e-6)
    varying = member.sameness * jnp.sqrt(total * (len(deviations) - 1) / 4) * lengths.sum()
    warmed = jnp.minimum((step + 1) / (WARM_UP * len(shared.starts)), 1.0)
    return (misfit + sparse + warmed * (varying + _context_penalty(member, shared.group, layer))) / total


def _context_penalty(member: Member, group: Array, layer: Tree) -> Array:
    """A group lasso on each context column's weights."""
    squares = (layer["kernel"] ** 2 / jnp.where(member.attention > 0, member.attention, 1.0)).sum(axis=0)
    lengths = jnp.sqrt(segment_sum(squares, group, len(group)) + 1e-2)
    return member.restraint * lengths.sum() + 0.5 * ((layer["bias"] ** 2).sum() + (layer["readout"] ** 2).sum())


def _assemble(member: Member, kind: str, params: Tree) -> tuple[Tree, Array, Array]:
    shift, deviations, layer = (
        _SHIFT_STRIDE * member.free * params[0],
        _DEVIATION_STRIDE * member.free * params[1],
        params[2],
    )
    if kind in SYMMETRIC:
        shift, deviations = ((part + jnp.swapaxes(part, -1, -2)) / 2 for part in (shift, deviations))
    layer = layer | {"kernel": layer["kernel"] * (member.attention > 0)}
    return layer, member.population + shift, deviations - deviations.mean(axis=0)
