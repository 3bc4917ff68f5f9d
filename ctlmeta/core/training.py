"""The one training loop."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy import optax

from ctlmeta.core.arrays import Array, Tree, scattered, take

Loss = Callable[[Tree, Tree], Array]

BATCH = 2048
_ROWS_FOR_STEPS = 700  # the steps double with each fourfold of these rows


class State(NamedTuple):
    params: Tree
    optimizer_state: Tree


class Result(NamedTuple):
    params: Tree
    losses: Array  # (steps,), each taken before its update; None with `steps`
    diverged: Array  # a status and not an exception, so that it works under vmap


class _Best(NamedTuple):
    params: Tree
    score: Array
    age: Array


def init(params: Tree, optimizer: optax.GradientTransformation) -> State:
    return State(params, optimizer.init(params))


def step(state: State, batch: Tree, loss: Loss, optimizer: optax.GradientTransformation) -> tuple[State, Array]:
    """One gradient update. Returns the new state and the loss before it."""
    value, gradient = jax.value_and_grad(loss)(state.params, batch)
    updates, optimizer_state = optimizer.update(gradient, state.optimizer_state, state.params)
    return State(optax.apply_updates(state.params, updates), optimizer_state), value


def train(
    params: Tree,
    batches: Tree,
    loss: Loss,
    optimizer: optax.GradientTransformation,
    validation: Callable[[Tree], Array] | None = None,
    patience: int = 50,
    steps: Array = None,
) -> Result:
    """Minimise `loss(params, batch)`, one step for each entry along the leading axis of `batches`.

    A batch is whatever the loss needs that changes by step: rows, row numbers, a key or a step count.
    With `validation(params)`, training stops early: the result has the parameters that scored lowest
    before `patience` steps passed without a gain. `steps`, which may be traced, uses only the first batches.
    """

    def advance(carry: tuple[State, _Best | None], batch: Tree) -> tuple[tuple[State, _Best | None], Array]:
        state, best = carry
        state, value = step(state, batch, loss, optimizer)
        if validation is not None and best is not None:
            best = _keep_best(best, state.params, validation(state.params), patience)
        return (state, best), value

    start = None if validation is None else _Best(params, validation(params), jnp.zeros((), jnp.int32))
    first = init(params, optimizer), start
    if steps is None:
        (state, best), losses = jax.lax.scan(advance, first, batches)
    else:
        (state, best), losses = (
            jax.lax.fori_loop(0, steps, lambda n, own: advance(own, take(batches, n))[0], first),
            None,
        )
    params = state.params if best is None else best.params
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(params)])
    return Result(params, losses, ~finite.all())


def annealed_adam(rate: Array, steps: int) -> optax.GradientTransformation:
    """Adam with a rate that falls linearly to zero, and a short memory that suits short runs."""
    return optax.adam(lambda count: rate * (1 - count / steps), b2=0.95)


def schedule(rows: int, steps: int) -> tuple[int, np.ndarray]:
    """The batch size, and each step's first row. Long tables get more steps, in a few sizes."""
    if rows <= BATCH:
        return BATCH, np.zeros(steps, int)
    steps *= int(np.clip(2 ** np.floor(np.log(rows / _ROWS_FOR_STEPS) / np.log(4)), 2, 16))
    return BATCH, np.round(scattered(steps) * (rows - BATCH)).astype(int)


def window(rows: Tree, start: Array, size: int) -> Tree:
    """A minibatch of rows that were shuffled beforehand, so that a slice is a random sample."""
    return jax.tree.map(
        lambda leaf: leaf if size >= len(leaf) else jax.lax.dynamic_slice_in_dim(leaf, start, size), rows
    )


def _keep_best(best: _Best, params: Tree, score: Array, patience: int) -> _Best:
    better = (score < best.score) & (best.age < patience)
    challenger, holder = _Best(params, score, jnp.zeros_like(best.age)), best._replace(age=best.age + 1)
    return jax.tree.map(lambda new, old: jnp.where(better, new, old), challenger, holder)
