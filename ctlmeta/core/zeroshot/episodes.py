"""Zero-shot meta-learning: episodes drawn from post measures, then training on the target."""

from functools import partial
from typing import NamedTuple

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy import optax
lazy from jax.flatten_util import ravel_pytree

from ctlmeta.core import losses, reptile, training
from ctlmeta.core.arrays import Array, Tree, namespace
from ctlmeta.core.hashing import quick_key
from ctlmeta.core.zeroshot.architecture import Architecture

_LONGEST_GRADIENT = 5.0


class Tasks(NamedTuple):
    """Every post measure as a task, with the rows that have it listed by group."""

    x: Array  # (rows, inputs)
    group: Array  # (rows,)
    values: Array  # (tasks, rows)
    binary: Array  # (tasks,), true where the loss is log loss
    order: Array  # (tasks, rows), row numbers sorted by group, those without a value last
    count: Array  # (tasks, groups)


class Batch(NamedTuple):
    x: Array
    group: Array
    y: Array
    weights: Array
    binary: Array


class Member(NamedTuple):
    """One output column of one target, from one start."""

    seed: Array
    y: Array  # (rows,), zero where unknown
    weights: Array  # (rows,), zero where unknown
    binary: Array
    unmeasured: Array  # (groups,)
    chances: Array  # (tasks,), of drawing each task
    signs: Array  # (tasks,), −1 turns a task round
    learning_rate: Array
    epsilon: Array
    l1: Array
    l2: Array


class Structure(NamedTuple):
    architecture: Architecture
    optimizer: str
    inner_steps: int
    meta_iterations: int
    shots: int
    tasks_per_iteration: int
    sequential: bool
    final_steps: int
    final_batch: int
    groups: int  # the most that one part of an episode has
    published: bool = False


def index_tasks(x: Array, group: Array, values: Array, binary: Array, groups: int) -> Tasks:
    """Arrange task values (tasks, rows), NaN where missing, for sampling. Shuffle the rows first."""
    xp = namespace(group, values)
    place = xp.where(xp.isnan(values), groups, group)
    count = xp.stack([(place == code).sum(axis=1) for code in range(groups)], axis=1)
    return Tasks(x, group, xp.nan_to_num(values), binary, xp.argsort(place, axis=1, stable=True), count)


def sample_episode(key: Array, tasks: Tasks, member: Member, shots: int, groups: int) -> reptile.Episode:
    """Draw a task and `shots` different rows of each group; the unmeasured groups fine-tune.

    Each part has room for `groups` groups.
    """
    draws = jax.random.uniform(key, (1 + len(member.unmeasured),), tasks.x.dtype)
    cumulative = jnp.cumsum(member.chances)
    task = (cumulative <= draws[0] * cumulative[-1]).sum()
    count, shot = tasks.count[task][:, None], jnp.arange(shots)
    within = ((draws[1:, None] * count).astype(count.dtype) + shot) % jnp.maximum(count, 1)
    drawn = tasks.order[task, jnp.cumsum(count, axis=0) - count + within]

    def part(wanted: Array) -> Batch:
        chosen = jnp.argsort(~wanted)[:groups]
        rows, present = drawn[chosen].ravel(), ((shot < count) & wanted[:, None])[chosen].ravel()
        y = member.signs[task] * tasks.values[task, rows]
        return Batch(tasks.x[rows], tasks.group[rows], y, present.astype(y.dtype), tasks.binary[task])

    return reptile.Episode(train=part(~member.unmeasured), fine_tune=part(member.unmeasured))


def fit_members(members: Member, tasks: Tasks, structure: Structure) -> training.Result:
    return jax.vmap(lambda member: fit_member(member, tasks, structure))(members)


def fit_member(member: Member, tasks: Tasks, structure: Structure) -> training.Result:
    """Meta-train on the post measures, then train on the target where it is known."""
    learner, room = structure.architecture.module(len(member.unmeasured), structure.published), structure.groups
    optimizer = {"adam": optax.adam, "sgd": _clipped_sgd}[structure.optimizer](member.learning_rate)
    start_key, meta_key, final_key = jax.random.split(quick_key(member.seed), 3)

    # As one vector, the weights take one operation for each update and penalty, and not one for each layer.
    layers = learner.init(start_key, tasks.x[:1], tasks.group[:1])
    start, unravel = ravel_pytree(layers)
    penalized = _penalized(layers)

    def loss(params: Array, batch: Batch, key: Array) -> Array:
        score = learner.apply(unravel(params), batch.x, batch.group, training=True, rngs={"dropout": key})
        errors = jnp.where(batch.binary, losses.log_loss(score, batch.y), losses.squared_loss(score, batch.y))
        penalty = (penalized * (member.l1 * abs(params) + member.l2 * params**2)).sum()
        # An empty part of an episode must not move the weights.
        return losses.masked_mean(errors, batch.weights) + batch.weights.any() * penalty

    def sample(key: Array) -> reptile.Episode:
        keys = jax.random.split(key, structure.tasks_per_iteration)
        return jax.vmap(partial(sample_episode, tasks=tasks, member=member, shots=structure.shots, groups=room))(keys)

    loop = partial(reptile.run, inner_steps=structure.inner_steps, sequential=structure.sequential)
    state, _ = loop(
        meta_key, start, sample, loss, optimizer, iterations=structure.meta_iterations, epsilon=member.epsilon
    )

    def target_loss(params: Array, keyed: tuple[Array, Array]) -> Array:
        rows = training.window((tasks.x, tasks.group, member.y, member.weights), keyed[1], structure.final_batch)
        return loss(params, Batch._make((*rows, member.binary)), keyed[0])

    steps = np.arange(structure.final_steps)
    starts = steps * structure.final_batch % max(len(tasks.x) - structure.final_batch // 2, 1)
    result = training.train(state.params, (jax.random.split(final_key, len(steps)), starts), target_loss, optimizer)
    return result._replace(params=unravel(result.params))


def _clipped_sgd(rate: Array) -> optax.GradientTransformation:
    """Unscaled inputs would otherwise send plain gradient descent to infinity."""
    return optax.chain(optax.clip_by_global_norm(_LONGEST_GRADIENT), optax.sgd(rate))


def _penalized(layers: Tree) -> np.ndarray:
    """1 for the weights that set a layer's size, in the order of the raveled vector."""
    names, leaves = ("kernel", "length", "archetypes"), jax.tree.leaves_with_path(layers)
    return np.concatenate([np.full(leaf.size, path[-1].key in names, np.float32) for path, leaf in leaves])
