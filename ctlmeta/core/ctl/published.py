"""CTL as published: one φ with sigmoid weights from a uniform start, the best of its restarts on validation rows."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
lazy import jax
lazy import optax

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
from ctlmeta.core.backend import tree_map
from ctlmeta.core.ctl import phi as functions
from ctlmeta.core.ctl.basis import is_wide
from ctlmeta.core.ctl.features import SAMPLE, Inputs, Modalities, Sources, spread_sample
from ctlmeta.core.ctl.model import Info, Model
from ctlmeta.core.ctl.objective import PAIRINGS
from ctlmeta.core.families import Aux, Gaussian, Head, Heads
from ctlmeta.core.families.heads import following, origins, row_losses, start_aux
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear.components import discreet_axes, principal_axes

if TYPE_CHECKING:
    from ctlmeta.core.ctl.planning import Plan, Settings

ALPHA = 0.01  # of the L1 penalty on θ
COMPONENTS = 50  # of wide predictors
EPSILON = 1e-5  # of the hull that counts the archetypes; the published rule then stops at 0.086 of the diameter
REFINED, UNITS, WIDTH = 16, 1, 16  # as in `phi.Sizes`
STEPS, RATE, PATIENCE = 1000, 0.02, 100
_MOST_ARCHETYPES = 64
_FAINT = 1e-10  # of the first component's variance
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


class Parts(NamedTuple):
    training: Batch
    validation: Batch
    rows: int  # of the first, before padding
    validated: Array  # the row numbers of the second


class Objective(NamedTuple):
    """Training minimises `function(params, form, batch, structure, fixed, step=, **penalties)`.

    Validation passes nothing after `fixed`.
    """

    function: Callable[..., Array]
    structure: Hashable
    fixed: Tree
    penalties: dict[str, float]


class _Shared(NamedTuple):
    training: Batch
    validation: Batch
    starts: Array  # (steps,), of each step's minibatch
    fixed: Tree
    penalties: dict[str, Any]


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
    *,
    errors: Callable[[Heads, Sequence[Aux], Array, Array], Array] = row_losses,
    matching: Array = None,
    step: Array = 0,
) -> Array:
    """The families' loss of `origin` + x·θ, plus `alpha` times the mean penalty on θ, shaped (outputs, predictors).

    `matching` is the strength of the distance-matching penalty, whose pairs of rows change with `step`.
    """
    theta = functions.encode(params, phi, batch.contexts)
    scores = origin + (theta * batch.x[:, None]).sum(axis=2)
    aux = following(
        heads, start_aux(heads, batch.y, batch.weights), jax.lax.stop_gradient(scores), batch.y, batch.weights
    )
    misfit, weights = losses.masked_mean(errors(heads, aux, scores, batch.y), batch.weights), batch.weights.max(1)
    total = misfit + alpha * losses.masked_mean(losses.elastic_net(theta, l1_ratio).sum(axis=(1, 2)), weights)
    if matching is None:
        return total
    context = namespace(batch).concatenate([each.reshape(len(each), -1) for each in batch.contexts], axis=1)
    models = theta.reshape(len(theta), -1)
    return total + matching * losses.distance_matching(models, context, weights, 1 + step % PAIRINGS)


def supervised_loss(params: Tree, phi: Any, batch: Batch, heads: Heads, origin: Array, **terms: Array) -> Array:
    """Equation 5, with `alpha` for Nλ."""
    return loss(params, phi, batch, heads, origin=origin, errors=squared_errors, **terms)


def squared_errors(heads: Heads, aux: Sequence[Aux], scores: Array, y: Array) -> Array:
    """(Y − Ŷ)² of equation 4, (rows, heads), where a category's Ŷ is its probability. Other kinds keep their loss."""
    each = [
        losses.squared_loss(head.family.mean(own, scores[:, head.columns]), y[:, head.y_columns]).sum(axis=1)
        if head.family.shares
        else head.family.loss(own, scores[:, head.columns], y[:, head.y_columns])
        for head, own in zip(heads, aux, strict=True)
    ]
    return namespace(each).stack(each, axis=1)


def step(
    state: training.State, phi: Any, batch: Batch, optimizer: optax.GradientTransformation, **options: Tree
) -> tuple[training.State, Array]:
    """One update from `training.init(params, optimizer)`; `options` go to `loss`."""
    return training.step(state, batch, lambda params, rows: loss(params, phi, rows, **options), optimizer)


def plan_restarts(
    inputs: Inputs, sources: Sources, subjects: np.ndarray, people: np.ndarray, settings: Settings
) -> Restarts:
    owner = np.concatenate([sources.owner, sources.score_owner]).astype(int)
    if not len(owner):
        raise ValueError("The paper recipe needs context.")
    modalities = Modalities(tuple(owner.tolist()), tuple(np.flatnonzero(sources.matrix).tolist()))
    axes = _predictor_axes(inputs.x, len(np.unique(people)), settings.components)
    count = settings.n_archetypes
    if count == "auto":
        distances = hull.mahalanobis_table(modalities.contexts(inputs.rows(spread_sample(len(subjects)))))
        count = max(len(hull.greedy_hull(distances, hull.published_tolerance(EPSILON), _MOST_ARCHETYPES).indices), 2)
    rows = np.bincount(subjects)
    return Restarts(modalities, axes, int(count), int(rows.max() + rows.std() * len(rows) ** 0.5))


def fit_restarts(
    draws: Draws, plan: Plan, recipe: Restarts, inputs: Inputs, outcomes: tuple[Array, Array, Array], order: Array
) -> tuple[Model, HeldOut]:
    settings, xp, origin = plan.settings, namespace(order), origins(plan.heads, *outcomes[:2])
    parts = split(recipe, inputs, outcomes, order)
    alpha = ALPHA if settings.alpha is None else settings.alpha
    terms = {"alpha": float(alpha), "l1_ratio": float(settings.l1_ratio)}
    terms |= {"matching": float(settings.distance_matching)} if settings.distance_matching else {}
    shape = plan.heads[-1].columns.stop, parts.training.x.shape[1]
    objective = Objective(supervised_loss, plan.heads, origin, terms)
    params, diverged = best_restart(draws, settings, (recipe.archetypes, *shape), parts, objective)

    form, rows = published_form(settings), parts.validation
    held_out = origin + (functions.encode(params, form, rows.contexts) * rows.x[:, None]).sum(axis=2)
    if recipe.axes is not None:
        constant, slopes = xp.split(params["archetypes"], [1], axis=-1)
        params["archetypes"] = xp.concatenate([constant, slopes @ recipe.axes], axis=-1)
    params["population"] = pad(origin[:, None], *params["archetypes"].shape[-2:])
    model = Model(form, plan.heads, recipe.modalities, params, start_aux(plan.heads, *outcomes[:2]), Info(diverged))
    return model, HeldOut(held_out, rows.y, rows.weights, pad(parts.validated, len(held_out)))


def published_form(settings: Settings) -> functions.Form:
    return functions.Form("linear", settings.encoder, "sigmoid")


def sizes(archetypes: int, depth: int) -> functions.Sizes:
    return functions.Sizes(archetypes, REFINED, UNITS, WIDTH, depth)


def split(recipe: Restarts, inputs: Inputs, outcomes: tuple[Array, Array, Array], order: Array) -> Parts:
    """The first fold validates. `outcomes` are y, its weights and the folds, and `x` gains a constant."""
    xp, count = namespace(order), len(order)
    order = order[xp.argsort(outcomes[2][order] != 0, stable=True)]
    rows = order[max(count // FOLDS - recipe.margin, 0) :], order[: min(count // FOLDS + recipe.margin, SAMPLE)]
    trained, validated = (_batch(recipe, inputs, outcomes, own, validating) for validating, own in enumerate(rows))
    return Parts(trained, validated, len(rows[0]), rows[1])


def best_restart(
    draws: Draws, settings: Settings, shape: tuple[int, ...], parts: Parts, objective: Objective
) -> tuple[Tree, Array]:
    """The φ with the least validation loss, and how many restarts diverged. `shape` is that of the archetypes."""
    form, (size, starts) = published_form(settings), training.schedule(parts.rows, STEPS)
    entries = functions.starts(form, parts.training.contexts, sizes(shape[0], settings.matrix_depth))
    results, scores = members.run(
        _fit_members,
        stack([start(draws.part(n), entries, len(parts.training.contexts), shape) for n in range(settings.restarts)]),
        _Shared(parts.training, parts.validation, starts, objective.fixed, objective.penalties),
        (objective.function, objective.structure, form, size),
        members.Work(memory=40 * size * shape[1] * shape[2]),
        "Archetypes",
    )
    xp = namespace(scores)
    params = in_double(take(results.params, xp.nan_to_num(scores, nan=np.inf).argmin()))
    return params, (~xp.isfinite(results.losses[:, -1])).sum()


def start(draws: Draws, entries: dict[str, Any], modalities: int, shape: tuple[int, ...]) -> Tree:
    """F, E and A uniform in [−1, 1], and β equal."""

    def uniform(number: int, entry: Any) -> Tree:
        return functions.start_entry(
            lambda part, shape: 2 * draws.part(2 * number + part).uniform(*shape) - 1, entry, True
        )

    encoder = {name: uniform(number, entry) for number, (name, entry) in enumerate(entries.items(), 1)}
    return {"encoder": encoder | {"beta": np.full(modalities, 1 / modalities)}, "archetypes": uniform(0, list(shape))}


def _predictor_axes(x: np.ndarray, people: int, components: int | None) -> np.ndarray | None:
    if is_wide(*x.shape):
        # The archetypes are random mixes of the axes, so they would show any that lean toward these very people.
        axes = discreet_axes(x, components or COMPONENTS, people, _FAINT)
    elif components:
        axes = principal_axes(x, components, _FAINT)[0]
    else:
        return None
    return axes / np.sqrt(((x @ axes.T) ** 2).mean(axis=0))[:, None]


def _batch(recipe: Restarts, inputs: Inputs, outcomes: Tree, rows: Array, validating: int) -> Batch:
    inputs, (y, weights, fold) = inputs.rows(rows), take(outcomes, rows)
    x = with_constant(inputs.x if recipe.axes is None else inputs.x @ recipe.axes.T)
    batch = Batch(recipe.modalities.contexts(inputs), x, y, weights * ((fold == 0) == validating)[:, None])
    return tree_map(lambda leaf: pad(leaf, bucket(len(rows), 32)), batch)


def _fit_members(starts: Tree, shared: _Shared, structure: Any) -> tuple[training.Result, Array]:
    return jax.vmap(lambda start: _fit_member(start, shared, structure))(starts)


def _fit_member(
    params: Tree, shared: _Shared, structure: tuple[Callable[..., Array], Hashable, functions.Form, int]
) -> tuple[training.Result, Array]:
    """The fit, stopped early, and its validation loss."""
    function, own, form, size = structure

    def objective(params: Tree, at: tuple[Array, Array]) -> Array:
        batch = training.window(shared.training, at[0], size)
        return function(params, form, batch, own, shared.fixed, step=at[1], **shared.penalties)

    def validation(params: Tree) -> Array:
        return function(params, form, shared.validation, own, shared.fixed)

    steps = shared.starts, np.arange(len(shared.starts), dtype=np.int32)
    result = training.train(params, steps, objective, optax.adam(RATE), validation, PATIENCE)
    return result, validation(result.params)
