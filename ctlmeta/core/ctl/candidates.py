"""The members of the default CTL ensemble: which there are, and training them in every fold."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core import hull, members
from ctlmeta.core.arrays import Array, Tree, extent, in_double, namespace, pad, record, stack, static, take
from ctlmeta.core.backend import tree_map
from ctlmeta.core.ctl import objective
from ctlmeta.core.ctl.basis import Singles
from ctlmeta.core.ctl.features import Sources, Terms, spread_sample, start_layer
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.hashing import Draws

ARCHETYPES = 6
STEPS, SPARSE_STEPS = 120, 400  # an L1 penalty needs longer to settle on its zeros
LONGER, LONGER_ROWS = 3, 700  # times the steps, once they have shown that slopes vary, and the most rows for that
HULL_TOLERANCE, HULL_ROWS = 0.1, 500
_GENTLE = 0.3  # logits this small keep the softmax nearly linear, so slopes are linear in an upstream's output
_START_DEVIATIONS = 0.1
_LONG_ROWS = 20_000


class Recipe(NamedTuple):
    prior: float  # its prior count in the blend
    occam: float = 0.9  # weight of the Occam term
    rate: float = 0.15
    curves: float = 0.3  # prior variance of curved features, against straight ones
    variance: float = 1.0  # of the encoder; zero fixes one that passes the leading features through


CONSTANT = Recipe(2.5)  # under a penalty of the user's, the population model too must be trained
CAUTIOUS = Recipe(0.3, occam=1.3, rate=0.08, curves=0.05)
FLEXIBLE = Recipe(0.3, occam=0.7, rate=0.2, curves=1.0, variance=2.0)
HULL = Recipe(0.2)  # with as many archetypes as the hull of the context has corners
# Among many local columns an upstream's few would drown, so each also gets members to itself.
ALONE, AS_IT_IS = Recipe(0.3, variance=4.0), Recipe(0.5, occam=1.0, rate=0.1, variance=0.0)


@record
class Candidates:
    """Every leaf leads with the candidates, each repeated for its restarts."""

    names: tuple[str, ...] = static()
    read: int = static()  # no encoder reads a later feature than so many
    recipes: Recipe
    attention: Array  # like the encoder's kernel
    kernel: Array  # its fixed part
    active: Array  # (candidates, archetypes)


def choose_candidates(
    terms: Terms,
    sources: Sources,
    context: np.ndarray,
    archetypes: int | None,
    encoder: str,
    restarts: int,
    sparse: bool,
) -> Candidates | None:
    """`context` is a sample of the training rows. Without a number of `archetypes`, the hull suggests one."""
    most, everything = archetypes or ARCHETYPES, terms.encoded
    found = {"constant": (CONSTANT, everything & False, 1)} if sparse else {}
    if most > 1 and everything.any():
        local = everything & ~terms.upstream if (everything & ~terms.upstream).any() else everything
        found |= {"cautious": (CAUTIOUS, local, most), "flexible": (FLEXIBLE, everything, most)}
        if archetypes is None:
            parts = [context[spread_sample(len(context), HULL_ROWS)][:, sources.owner == n] for n in set(sources.owner)]
            corners = hull.greedy_hull(hull.mahalanobis_table(parts), HULL_TOLERANCE, most=most).indices
            found["hull"] = HULL, local, max(len(corners), 2)
        for index in np.unique(terms.modality[terms.upstream]):
            alone, name = everything & (terms.modality == index), sources.names[index]
            found |= {f"{name} alone": (ALONE, alone, most), f"{name} as it is": (AS_IT_IS, alone, most)}
    if not found:
        return None
    most = max(count for *_, count in found.values())
    each = [_arrays(terms, *own, most, encoder, restarts) for own in found.values() for _ in range(restarts)]
    return Candidates(tuple(name for name in found for _ in range(restarts)), extent(everything), *stack(each))


def train_members(
    draws: Draws,
    candidates: Candidates,
    singles: Singles,
    anchor: objective.Anchor,
    shared: objective.Shared,
    structure: objective.Structure,
) -> tuple[Tree, Array]:
    """Each member's φ without padding, and whether it diverged. Leaves lead with (folds, candidates)."""
    (tall, predictors), features = shared.rows.x.shape, shared.rows.features.shape[1]
    (count, most), outputs, seen = candidates.active.shape, anchor.weights.shape[1], min(structure.batch, tall)
    asked = structure.sparse or structure.matched
    width = most * outputs + asked * outputs * predictors
    operations = len(shared.starts) // LONGER * seen * (6 * most * (features + outputs * predictors) + 200 * width)
    compile_from = 0 if asked else members.STEPS_COMPILE
    fitted = members.run(
        objective.fit_members,
        _members(draws, candidates, singles, anchor, predictors, features, len(shared.group)),
        shared,
        structure,
        members.Work(60 * seen * width + 8 * tall, operations, compile_from, long=tall > _LONG_ROWS),
        "Archetypes",
    )
    model, diverged = in_double(tree_map(lambda leaf: leaf.reshape(FOLDS, count, *leaf.shape[1:]), fitted))
    size, real, layer = 1 + singles.basis.size, candidates.attention.shape[-1], model["encoder"]["e0"]
    kernel = layer["kernel"][..., : candidates.read]
    model = {
        "encoder": {"e0": layer | {"kernel": pad(kernel, *kernel.shape[:-1], real)}},
        "archetypes": model["archetypes"][..., :size],
        "population": model["population"][..., :size],
        "effects": model["effects"][..., :real],
    }
    return _or_anchor(model, diverged, anchor.weights[:, None]), diverged


def _arrays(terms: Terms, recipe: Recipe, read: np.ndarray, count: int, most: int, encoder: str, restarts: int) -> Tree:
    attention = recipe.variance * terms.attention(read, recipe.curves, most, encoder)
    kernel = np.zeros_like(attention)
    if not recipe.variance:
        columns = np.flatnonzero(read)[: most - 1]
        kernel[:most, columns] = _GENTLE * _contrasts(most)[: len(columns)].T
    return recipe._replace(prior=recipe.prior / restarts), attention, kernel, 1.0 * (np.arange(most) < count)


def _contrasts(size: int) -> np.ndarray:
    """Helmert's: orthonormal rows that each sum to zero."""
    rows = np.tri(size - 1, size) - np.eye(size - 1, size, 1) * np.arange(size)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _members(
    draws: Draws,
    candidates: Candidates,
    singles: Singles,
    anchor: objective.Anchor,
    predictors: int,
    features: int,
    read: int,
) -> objective.Members:
    xp, (count, most), (_, outputs, _) = (
        namespace(draws, candidates, anchor),
        candidates.active.shape,
        anchor.weights.shape,
    )
    fold, size, total = np.arange(FOLDS).repeat(count), 1 + singles.basis.size, FOLDS * count
    own, anchor = take(candidates, np.tile(np.arange(count), FOLDS)), take(anchor, fold)

    def padded(columns: Array) -> Array:
        parts = pad(columns[..., :size], total, outputs, predictors), pad(columns[..., size:], total, outputs, features)
        return xp.concatenate(parts, axis=-1)

    attention, kernel = (pad(each[..., : own.read], *each.shape[:2], read) for each in (own.attention, own.kernel))
    layer = start_layer(draws.part(0), attention, most)
    varying = xp.concatenate([xp.zeros((total, 1)), singles.usable(singles.basis.leading)[fold]], axis=1)
    deviations = _START_DEVIATIONS * draws.part(1).normal(total, most, outputs, size)
    return objective.Members(
        fold=fold,
        anchor=objective.Anchor._make([*map(padded, anchor[:3]), *anchor[3:]]),
        layer=layer | {"kernel": layer["kernel"] + kernel},
        deviations=pad(deviations, total, most, outputs, predictors + 1),
        active=own.active,
        attention=attention,
        varying=pad(varying, total, predictors),
        gain=xp.where(own.recipes.variance > 0, 1.0, most / _GENTLE),
        occam=own.recipes.occam,
        rate=own.recipes.rate,
    )


def _or_anchor(model: Tree, diverged: Array, weights: Array) -> Tree:
    """A member that diverged gives way to its fold's anchor."""
    xp, size = namespace(model, weights), model["population"].shape[-1]
    plain = tree_map(lambda _: 0.0, model) | {"population": weights[..., :size], "effects": weights[..., size:]}
    return tree_map(
        lambda own, other: xp.where(diverged.reshape(*diverged.shape, *[1] * (own.ndim - 2)), other, own), model, plain
    )
