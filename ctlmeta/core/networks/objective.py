"""Unsupervised CTL: a network for each sample, as a convex combination of archetype networks.

Each kind's networks form a convex set, so archetypes that are valid make every sample's network valid.
Each loss is quadratic in the network, so none needs a matrix for each row.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ctlmeta.core import losses, mixture, training
from ctlmeta.core.arrays import Array, namespace

SYMMETRIC = ("correlation", "markov")
_LEAST_EIGENVALUE = 0.02
_WARM_UP = 0.3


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
    encoder: mixture.Encoder  # the start
    attention: Array  # like the encoder's kernel: prior variances, 0 for weights not in use
    deviations: Array  # the start, (archetypes, variables, variables)
    sparsity: Array  # the two penalties are in standard errors of an edge
    sameness: Array
    restraint: Array  # on each context column's encoder weights


class Fitted(NamedTuple):
    encoder: mixture.Encoder
    population: Array
    deviations: Array
    diverged: Array


def fit_member(member: Member, shared: Shared, structure: tuple[str, int]) -> Fitted:
    """Penalties are on edges: on the population's, and on the length of each edge's deviations."""
    (kind, batch), steps, size = structure, len(shared.starts), len(member.population)
    total = jnp.sum(shared.rows.weights * (shared.rows.fold != member.fold))
    # Turns the loss into one whose curvature in a single edge is about the number of rows.
    scale = {"correlation": size * (size - 1) / 4, "markov": size / 4}.get(kind, size / 2) * total
    edges = member.free * (1 - jnp.eye(size)) * (0.5 if kind in SYMMETRIC else 1.0)
    in_use, count = member.attention > 0, len(member.deviations)

    def assemble(params: tuple[Array, Array, mixture.Encoder]) -> tuple[mixture.Encoder, Array, Array]:
        shift, deviations = (0.2 * member.free * part for part in params[:2])
        if kind in SYMMETRIC:
            shift, deviations = ((part + jnp.swapaxes(part, -1, -2)) / 2 for part in (shift, deviations))
        encoder = params[2]._replace(kernel=params[2].kernel * in_use)
        return encoder, member.population + 0.3 * shift, deviations - deviations.mean(axis=0)

    def loss(params: tuple[Array, Array, mixture.Encoder], batch_at: tuple[Array, Array]) -> Array:
        rows = training.window(shared.rows, batch_at[1], batch)
        weights = rows.weights * (rows.fold != member.fold)
        encoder, population, deviations = assemble(params)
        subtypes = mixture.subtypes(encoder, rows.features)
        misfit = scale * losses.masked_mean(row_losses(kind, population + deviations, subtypes, rows.z), weights)
        lengths = jnp.sqrt((deviations**2).mean(axis=0) + 1e-6)
        columns = (
            jnp.zeros(len(shared.group))
            .at[shared.group]
            .add((encoder.kernel**2 / jnp.where(in_use, member.attention, 1.0)).sum(axis=0))
        )
        varying = (
            member.sameness
            * jnp.sqrt(total * (count - 1) / 4)
            * (jnp.maximum(edges, jnp.eye(size) * member.free) * lengths).sum()
        )
        context = member.restraint * jnp.sqrt(columns + 1e-2).sum() + 0.5 * (
            (encoder.bias**2).sum() + (encoder.readout**2).sum()
        )
        sparse = member.sparsity * jnp.sqrt(total) * (edges * abs(population)).sum()
        return (
            misfit + sparse + jnp.minimum((batch_at[0] + 1) / (_WARM_UP * steps), 1.0) * (varying + context)
        ) / total

    start = jnp.zeros_like(member.population), member.deviations, member.encoder
    batches = jnp.arange(steps, dtype=jnp.int32), shared.starts
    result = training.train(start, batches, loss, training.annealed_adam(0.1, steps))
    return Fitted(*assemble(result.params), result.diverged)
