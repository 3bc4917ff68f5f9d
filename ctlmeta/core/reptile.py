"""Reptile over any parameter tree and loss.

Nichol and Schulman (2018), with the train-then-fine-tune episode of Jiang, Lerman and Ferrara,
"Zero-shot meta-learning for small-scale data from human subjects". A loss is
`loss(params, batch, key) -> scalar`; the key is for dropout and may be ignored.

Examples
--------
>>> import jax, jax.numpy as jnp, optax
>>> from ctlmeta.core import reptile
>>> loss = lambda w, goal, key: (w - goal) ** 2
>>> state = reptile.init(jnp.zeros(()))
>>> goals = jnp.array([1.0, 3.0])  # two tasks
>>> state, info = reptile.step(jax.random.key(0), state, goals, loss, optax.sgd(0.5), epsilon=0.5)
>>> float(state.params)
1.0
"""

from collections.abc import Callable
from typing import Any, NamedTuple

lazy import jax
lazy import jax.numpy as jnp
lazy import optax

from ctlmeta.core import training
from ctlmeta.core.arrays import Array, Tree

Loss = Callable[[Tree, Tree, Array], Array]


class State(NamedTuple):
    params: Tree
    iteration: Array


class Info(NamedTuple):
    loss: Array  # at the first inner step, averaged over tasks


class Episode(NamedTuple):
    """A task in two parts of one shape: adapt to `train`, and from there to `fine_tune`."""

    train: Tree
    fine_tune: Tree


def init(params: Tree) -> State:
    return State(params, jnp.zeros((), jnp.int32))


def adapt(
    key: Array, params: Tree, batch: Tree, loss: Loss, optimizer: optax.GradientTransformation, steps: int = 1
) -> Tree:
    """The inner operator Uᵏ: `steps` updates on one batch, from a fresh optimizer."""
    return _adapt(key, params, batch, loss, optimizer, steps)[0]


def step(
    key: Array,
    state: State,
    tasks: Tree,
    loss: Loss,
    optimizer: optax.GradientTransformation,
    *,
    epsilon: Array,
    inner_steps: int = 1,
    sequential: bool = False,
) -> tuple[State, Info]:
    """One meta-iteration, θ ← θ + ε(θ̃ − θ).

    `tasks` is a batch or an `Episode` whose leaves have a leading task axis. θ̃ is the mean of the
    weights adapted to each task or, if `sequential`, the weights adapted to each task in turn.
    """

    def solve(params: Tree, keyed: tuple[Array, Tree]) -> tuple[Tree, Array]:
        task_key, task = keyed
        if not isinstance(task, Episode):
            return _adapt(task_key, params, task, loss, optimizer, inner_steps)
        # A scan compiles the inner loop once for both parts.
        parts = jax.random.split(task_key), jax.tree.map(lambda *both: jnp.stack(both), *task)
        params, losses = jax.lax.scan(solve, params, parts)
        return params, losses[0]

    keyed = jax.random.split(key, len(jax.tree.leaves(tasks)[0])), tasks
    if sequential:
        adapted, losses = jax.lax.scan(solve, state.params, keyed)
    else:
        each, losses = jax.vmap(solve, in_axes=(None, 0))(state.params, keyed)
        adapted = jax.tree.map(lambda leaf: leaf.mean(axis=0), each)
    params = jax.tree.map(lambda old, new: (old + epsilon * (new - old)).astype(old.dtype), state.params, adapted)
    return State(params, state.iteration + 1), Info(losses.mean())


def run(
    key: Array,
    params: Tree,
    sample: Callable[[Array], Tree],
    loss: Loss,
    optimizer: optax.GradientTransformation,
    *,
    iterations: int,
    epsilon: Array,
    **inner: Any,
) -> tuple[State, Info]:
    """The whole meta-loop as one scan, with ε annealed linearly to zero.

    `sample(key)` draws the tasks of one iteration; `inner_steps` and `sequential` are as in `step`.
    """

    def iterate(state: State, keys: Array) -> tuple[State, Info]:
        annealed = epsilon * (1 - state.iteration / max(iterations, 1))
        return step(keys[0], state, sample(keys[1]), loss, optimizer, epsilon=annealed, **inner)

    return jax.lax.scan(iterate, init(params), jax.random.split(key, (iterations, 2)))


def _adapt(
    key: Array, params: Tree, batch: Tree, loss: Loss, optimizer: optax.GradientTransformation, steps: int
) -> tuple[Tree, Array]:
    keys = jax.random.split(key, steps)
    result = training.train(params, keys, lambda current, step_key: loss(current, batch, step_key), optimizer)
    return result.params, result.losses[0]
