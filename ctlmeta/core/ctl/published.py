"""CTL as published: one φ with sigmoid weights from a uniform start, the best of its restarts on validation rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
import optax

from ctlmeta.core import hull, losses, members, training
from ctlmeta.core.arrays import (
    Array,
    Tree,
    bucket,
    in_double,
    namespace,
    pad,
    record,
    stack,
    static,
    take,
    with_constant,
)
from ctlmeta.core.ctl import phi as functions
from ctlmeta.core.ctl.basis import is_wide
from ctlmeta.core.ctl.features import SAMPLE, Inputs, Modalities, Sources, spread_sample
from ctlmeta.core.ctl.model import Info, Model
from ctlmeta.core.families import Gaussian, Head, Heads
from ctlmeta.core.families.heads import following, origins, row_losses, start_aux
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear.components import principal_axes

if TYPE_CHECKING:
    from ctlmeta.core.ctl.planning import Plan, Settings

ALPHA = 0.01  # of the L1 penalty on θ
COMPONENTS = 50  # of wide predictors
EPSILON = 0.1  # of the hull that counts the archetypes
REFINED, HIDDEN = 16, 4  # the largest prepared modality, and the units of each feature's encoder
STEPS, RATE, PATIENCE = 1000, 0.02, 100
_ONE_NUMBER = (Head(Gaussian()),)


class Batch(NamedTuple):
    contexts: Sequence[Array]  # each (rows, ...)
    x: Array  # (rows, predictors); include a column of ones for an intercept
    y: Array  # (rows, outputs)
    weights: Array  # (rows, heads); zero leaves a value out


class HeldOut(NamedTuple):
    scores: Array
    y: Array
    weights: Array
    rows: Array  # their numbers


@record
class Restarts:
    """The paper recipe's part of a plan."""

    modalities: Modalities
    axes: Array  # (components, predictors), scaled to unit variance; None to fit the predictors themselves
    archetypes: int = static()
    margin: int = static()  # rows by which whole subjects may put a fold over or under its share


class _Shared(NamedTuple):
    training: Batch
    validation: Batch
    starts: Array  # (steps,), of each step's minibatch
    alpha: Array
    l1_ratio: Array
    origin: Array


def subtypes(params: Tree, phi: Any, contexts: Sequence[Array]) -> Array:
    """Each sample's weights over the archetypes."""
    return functions.weights(functions.form_of(phi), params["encoder"], contexts).T


def loss(
    params: Tree,
    phi: Any,
    batch: Batch,
    heads: Heads = _ONE_NUMBER,
    alpha: Array = 0.0,
    l1_ratio: Array = 1.0,
    origin: Array = 0.0,
) -> Array:
    """The families' loss of `origin` + x·θ, plus `alpha` times the mean penalty on θ, shaped (outputs, predictors)."""
    theta = functions.encode(params, phi, batch.contexts)
    scores = origin + (theta * batch.x[:, None]).sum(axis=2)
    aux = following(
        heads, start_aux(heads, batch.y, batch.weights), jax.lax.stop_gradient(scores), batch.y, batch.weights
    )
    errors = row_losses(heads, aux, scores, batch.y)
    penalty = losses.elastic_net(theta, l1_ratio).sum(axis=(1, 2))
    return losses.masked_mean(errors, batch.weights) + alpha * losses.masked_mean(penalty, batch.weights.max(1))


def step(
    state: training.State, phi: Any, batch: Batch, optimizer: optax.GradientTransformation, **options: Tree
) -> tuple[training.State, Array]:
    """One update from `training.init(params, optimizer)`; `options` go to `loss`."""
    return training.step(state, batch, lambda params, rows: loss(params, phi, rows, **options), optimizer)


def plan_restarts(inputs: Inputs, sources: Sources, subjects: np.ndarray, settings: "Settings") -> Restarts:
    owner = np.concatenate([sources.owner, sources.score_owner]).astype(int)
    if not len(owner):
        raise ValueError("The paper recipe needs context.")
    modalities, axes = Modalities(tuple(owner.tolist()), tuple(np.flatnonzero(sources.matrix).tolist())), None
    if components := settings.components or (COMPONENTS if is_wide(*inputs.x.shape) else 0):
        axes, variances = principal_axes(inputs.x, components)
        axes = axes / np.sqrt(variances)[:, None]
    count = settings.n_archetypes
    if count == "auto":
        distances = hull.mahalanobis_table(modalities.contexts(inputs.rows(spread_sample(len(subjects)))))
        count = max(len(hull.greedy_hull(distances, hull.published_tolerance(EPSILON)).indices), 2)
    sizes = np.bincount(subjects)
    return Restarts(modalities, axes, int(count), int(sizes.max() + sizes.std() * len(sizes) ** 0.5))


def fit_restarts(
    draws: Draws, plan: "Plan", recipe: Restarts, inputs: Inputs, outcomes: tuple[Array, Array, Array], order: Array
) -> tuple[Model, HeldOut]:
    """The first fold validates, and stops the training early."""
    settings, form = plan.settings, functions.Form("linear", plan.settings.encoder, "sigmoid")
    xp, count = namespace(order), len(order)
    order = order[xp.argsort(outcomes[2][order] != 0, stable=True)]
    rows = order[max(count // FOLDS - recipe.margin, 0) :], order[: min(count // FOLDS + recipe.margin, SAMPLE)]
    parts = [_batch(recipe, inputs, outcomes, own, validating) for validating, own in enumerate(rows)]
    size, starts = training.schedule(len(rows[0]), STEPS)
    outputs, origin = plan.heads[-1].columns.stop, origins(plan.heads, *outcomes[:2])
    results, scores = members.run(
        _fit_member,
        stack([_start(draws.part(n), form, parts[0], recipe.archetypes, outputs) for n in range(settings.restarts)]),
        _Shared(
            parts[0],
            parts[1],
            starts,
            float(ALPHA if settings.alpha is None else settings.alpha),
            float(settings.l1_ratio),
            origin,
        ),
        (form, plan.heads, size),
        memory=40 * size * outputs * parts[0].x.shape[1],
        description="Archetypes",
    )
    params = in_double(take(results.params, xp.nan_to_num(scores, nan=np.inf).argmin()))
    held_out = origin + (functions.encode(params, form, parts[1].contexts) * parts[1].x[:, None]).sum(axis=2)
    if recipe.axes is not None:
        constant, slopes = xp.split(params["archetypes"], [1], axis=-1)
        params["archetypes"] = xp.concatenate([constant, slopes @ recipe.axes], axis=-1)
    params["population"] = pad(origin[:, None], *params["archetypes"].shape[-2:])
    aux, info = start_aux(plan.heads, *outcomes[:2]), Info((~xp.isfinite(results.losses[:, -1])).sum())
    validated = HeldOut(held_out, parts[1].y, parts[1].weights, pad(rows[1], len(held_out)))
    return Model(form, plan.heads, recipe.modalities, params, aux, info), validated


def _batch(recipe: Restarts, inputs: Inputs, outcomes: Tree, rows: Array, validating: int) -> Batch:
    inputs, (y, weights, fold) = inputs.rows(rows), take(outcomes, rows)
    x = with_constant(inputs.x if recipe.axes is None else inputs.x @ recipe.axes.T)
    batch = Batch(recipe.modalities.contexts(inputs), x, y, weights * ((fold == 0) == validating)[:, None])
    return jax.tree.map(lambda leaf: pad(leaf, bucket(len(rows), 32)), batch)


def _start(draws: Draws, form: functions.Form, batch: Batch, archetypes: int, outputs: int) -> Tree:
    def start(number: int, entry: Any) -> Tree:
        return functions.start_entry(
            lambda part, shape: 2 * draws.part(2 * number + part).uniform(*shape) - 1, entry, True
        )

    entries = functions.starts(form, batch.contexts, archetypes, REFINED, HIDDEN)
    encoder = {name: start(number, entry) for number, (name, entry) in enumerate(entries.items(), 1)}
    beta = np.full(len(batch.contexts), 1 / len(batch.contexts))
    return {"encoder": encoder | {"beta": beta}, "archetypes": start(0, [archetypes, outputs, batch.x.shape[1]])}


def _fit_member(
    start: Tree, shared: _Shared, structure: tuple[functions.Form, Heads, int]
) -> tuple[training.Result, Array]:
    """The fit and its validation loss."""
    form, heads, size = structure

    def objective(params: Tree, first: Array) -> Array:
        batch = training.window(shared.training, first, size)
        return loss(params, form, batch, heads, shared.alpha, shared.l1_ratio, shared.origin)

    def validation(params: Tree) -> Array:
        return loss(params, form, shared.validation, heads, origin=shared.origin)

    result = training.train(start, shared.starts, objective, optax.adam(RATE), validation, PATIENCE)
    return result, validation(result.params)
