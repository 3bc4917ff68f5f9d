"""The loss of each kind of network, and the members' training.

Each kind's networks form a convex set, so archetypes that are valid make every sample's network valid.
Each loss is quadratic in the network, so none needs a matrix for each row.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ctlmeta.core import losses, training
from ctlmeta.core.arrays import Array, Tree, mapped, namespace, product, segment_sums
from ctlmeta.core.ctl import phi
from ctlmeta.core.linear.ridge import gram

SYMMETRIC = ("correlation", "markov")
_LEAST_EIGENVALUE = 0.02
WARM_UP = 0.3  # share of the steps over which the penalties on variation grow
RATE = 0.25
_DEVIATION_STRIDE, _SHIFT_STRIDE = 0.2, 0.06  # the size of an edge's step, for each unit of a parameter


def row_losses(kind: str, archetypes: Array, weights: Array, z: Array) -> Array:
    """ℓ_U for each row and variable, averaged over variables.

    `archetypes` is (archetypes, variables, variables), with entry (i, j) the edge from i to j. `weights`
    is (archetypes, rows), and `z` is (rows, variables).
    """
    xp, (count, size, _) = namespace(archetypes, weights, z), archetypes.shape
    mixed = (weights[:, None] * product(xp.swapaxes(archetypes, 1, 2), z.T)).sum(axis=0)
    if kind == "markov":
        # Score matching: like the Gaussian likelihood it is least at the true precision, with no determinant.
        return ((mixed**2).sum(axis=0) - 2 * xp.trace(archetypes, axis1=1, axis2=2) @ weights) / size
    if kind == "correlation":
        # The error of predicting each variable from each other one alone.
        pairs = xp.einsum("kij,lij->kli", archetypes, archetypes).reshape(count**2, size) @ (z**2).T
        squares = (pairs * (weights[:, None] * weights).reshape(count**2, len(z))).sum(axis=0)
        return (size * (z**2).sum(axis=1) - 2 * (mixed * z.T).sum(axis=0) + squares) / (size * (size - 1))
    return losses.squared_loss(mixed, z.T).mean(axis=0)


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


class Members(NamedTuple):
    """Every array leads with the members."""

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


def fit_members(members: Members, shared: Shared, structure: tuple[str, int]) -> Fitted:
    """Each minimises its rows' losses, in units where an edge's curvature is about their number, plus its penalties.

    Those are on edges: on the population's, and on the length of each edge's deviations.
    """
    (kind, _), rows, xp = structure, shared.rows, namespace(members)
    weights, rates = rows.weights * (rows.fold != members.fold[:, None]), RATE + 0 * members.sparsity
    totals, shift, steps = weights.sum(axis=1), xp.zeros_like(members.population), len(shared.starts)
    if members.deviations.shape[1] == 1:
        moments = mapped(partial(gram, rows.z), weights)
        shift, diverged = training.descend(shift, partial(level_gradient, members, kind, moments, totals), rates, steps)
        return Fitted(members.layer, _population(members, shift), 0 * members.deviations, diverged)
    # Gradients are mirrored as the kind asks, so the start must be.
    start = shift, _allowed(kind, members.free[:, None], members.deviations), members.layer
    (shift, deviations, layer), diverged = training.descend(
        start, partial(gradient, members, shared, structure, totals), rates, steps
    )
    return Fitted(layer, _population(members, shift), _centred(_DEVIATION_STRIDE * deviations), diverged)


def level_gradient(members: Members, kind: str, moments: Array, totals: Array, shift: Array, _: Array) -> Array:
    """Where all rows share one network, their sums of products `moments` are all that it needs of them."""
    network, identity = _population(members, shift), np.eye(shift.shape[1], dtype=shift.dtype)
    if kind == "correlation":
        slope = (moments.diagonal(0, 1, 2)[..., None] * network - moments) / 2
    elif kind == "markov":
        slope = (moments @ network - totals[:, None, None] * identity) / 2
    else:
        slope = moments @ network - moments
    return _SHIFT_STRIDE * (_allowed(kind, members.free, slope) + _sparsity(members, kind, totals, network))


def gradient(
    members: Members, shared: Shared, structure: tuple[str, int], totals: Array, params: Tree, step: Array
) -> Tree:
    (kind, batch), (shift, deviations, layer), xp = structure, params, namespace(params)
    rows, count = training.window(shared.rows, shared.starts[step], batch), deviations.shape[1]
    weights = rows.weights * (rows.fold != members.fold[:, None])
    weights = weights * (totals / xp.maximum(weights.sum(axis=1), 1e-6))[:, None]
    population, deviations = _population(members, shift), _centred(_DEVIATION_STRIDE * deviations)
    of_layer, of_networks = _misfit(kind, layer, population[:, None] + deviations, rows, weights)
    of_networks = _allowed(kind, members.free[:, None], of_networks)

    warmed = xp.asarray(xp.minimum((step + 1) / (WARM_UP * len(shared.starts)), 1), totals.dtype)
    strength = warmed * members.sameness * xp.sqrt(totals * (count - 1) / 4) / count
    lengths = xp.sqrt((deviations**2).mean(axis=1) + 1e-6)
    varying = strength[:, None, None] * _shares(kind, shift, diagonal=1) / lengths
    context = _context_penalty(members, shared.group, layer)
    of_layer = {name: of_layer[name] + warmed * own for name, own in context.items()}
    return (
        _SHIFT_STRIDE * (of_networks.sum(axis=1) + _sparsity(members, kind, totals, population)),
        _DEVIATION_STRIDE * (_centred(of_networks) + varying[:, None] * deviations),
        of_layer | {"kernel": of_layer["kernel"] * (members.attention > 0)},
    )


def _misfit(kind: str, layer: Tree, networks: Array, rows: Rows, weights: Array) -> tuple[Tree, Array]:
    """The gradient of the weighted `row_losses`, in the encoder's layer and in each archetype's network."""
    xp, z, weights, symmetric = namespace(networks), rows.z, weights[:, None], kind in SYMMETRIC
    model = {"encoder": {"e0": layer}, "archetypes": networks if symmetric else networks.swapaxes(2, 3)}
    passed, own, direct = phi.forward(model, rows.features, z), None, 0
    across = z.T.copy()  # laid out as the other arrays of rows are
    if kind == "correlation":
        # Each pair of archetypes, weighted by the square of the variable that an edge leaves.
        both, edges = passed.subtypes[:, :, None] * (weights * passed.subtypes / 2)[:, None], networks.swapaxes(1, 2)
        pairs = product((edges @ edges.swapaxes(2, 3)).transpose(0, 2, 3, 1), across**2)
        slope, own = -weights / 2 * across, weights / 2 * (pairs * passed.subtypes[:, None]).sum(axis=2)
        direct = (product(both, z**2).transpose(0, 3, 1, 2) @ edges).swapaxes(1, 2)
    elif kind == "markov":
        slope, own = weights / 2 * passed.varying, -weights / 2 * xp.trace(networks, axis1=2, axis2=3)[..., None]
        direct = -(weights / 2 * passed.subtypes).sum(axis=2)[..., None, None] * np.eye(z.shape[1], dtype=z.dtype)
    else:
        slope = weights * (passed.varying - across)
    found = phi.backward(model, rows.features, z, passed, slope, own)
    return found["encoder"]["e0"], found["archetypes"] + direct if symmetric else found["archetypes"].swapaxes(2, 3)


def _sparsity(members: Members, kind: str, totals: Array, population: Array) -> Array:
    """The gradient of a lasso on the edges."""
    strength = (members.sparsity * totals**0.5)[:, None, None]
    return strength * _shares(kind, population, diagonal=0) * members.free * namespace(population).sign(population)


def _context_penalty(members: Members, group: Array, layer: Tree) -> Tree:
    """The gradient of a group lasso on each context column's weights, and of a ridge on the rest."""
    scaled = layer["kernel"] / namespace(layer).where(members.attention > 0, members.attention, 1)
    lengths = (segment_sums((scaled * layer["kernel"]).sum(axis=1), group) + 1e-2) ** 0.5
    return layer | {"kernel": scaled * (members.restraint[:, None] / lengths)[:, None, group]}


def _shares(kind: str, networks: Array, diagonal: int) -> np.ndarray:
    """Of an edge's penalty that each entry bears."""
    off = 0.5 if kind in SYMMETRIC else 1.0
    return off + (diagonal - off) * np.eye(networks.shape[-1], dtype=networks.dtype)


def _allowed(kind: str, free: Array, networks: Array) -> Array:
    return free / 2 * (networks + networks.swapaxes(-1, -2)) if kind in SYMMETRIC else free * networks


def _population(members: Members, shift: Array) -> Array:
    return members.population + _SHIFT_STRIDE * shift


def _centred(deviations: Array) -> Array:
    return deviations - deviations.mean(axis=1, keepdims=True)
