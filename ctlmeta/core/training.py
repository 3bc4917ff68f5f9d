"""The training loops: one for any loss and Optax optimizer, and one for gradients that are written out."""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy import optax

from ctlmeta.core.arrays import Array, Tree, namespace, repeat, scattered, take
from ctlmeta.core.backend import leaves, tree_map

Loss = Callable[[Tree, Tree], Array]

BATCH = 2048
_MEMORY, _SQUARES_MEMORY = 0.9, 0.95  # Adam's; the second is short, which suits short runs
_ROWS_FOR_STEPS = 700  # the steps double with each fourfold of these rows


class State(NamedTuple):
    params: Tree
    optimizer_state: Tree


class Result(NamedTuple):
    params: Tree
    losses: Array  # (steps,), each taken before its update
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
) -> Result:
    """Minimise `loss(params, batch)`, one step for each entry along the leading axis of `batches`.

    A batch is whatever the loss needs that changes by step: rows, row numbers, a key or a step count.
    With `validation(params)`, training stops early: the result has the parameters that scored lowest
    before `patience` steps passed without a gain.
    """

    def advance(carry: tuple[State, _Best | None], batch: Tree) -> tuple[tuple[State, _Best | None], Array]:
        state, best = carry
        state, value = step(state, batch, loss, optimizer)
        if validation is not None and best is not None:
            best = _keep_best(best, state.params, validation(state.params), patience)
        return (state, best), value

    start = None if validation is None else _Best(params, validation(params), jnp.zeros((), jnp.int32))
    (state, best), losses = jax.lax.scan(advance, (init(params, optimizer), start), batches)
    params = state.params if best is None else best.params
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(params)])
    return Result(params, losses, ~finite.all())


def descend(params: Tree, gradient: Callable[[Tree, Array], Tree], rates: Array, steps: Array) -> tuple[Tree, Array]:
    """Adam on `gradient(params, step)`, with rates that fall linearly to zero. It runs on NumPy and JAX alike.

    `rates` and all leaves lead with the members. Returns the parameters, and whether each member diverged.
    """
    xp, sizes = namespace(params, rates), [leaf.size for leaf in leaves(params)]
    parts = [slice(end - size, end) for end, size in zip(accumulate(sizes), sizes, strict=True)]

    # As one vector, the parameters take one operation for each part of an update, and not one for each leaf.
    def flat(tree: Tree) -> Array:
        return xp.concatenate([leaf.ravel() for leaf in leaves(tree)])

    def shaped(vector: Array) -> Tree:
        each = iter(parts)
        return tree_map(lambda leaf: vector[next(each)].reshape(leaf.shape), params)

    rate = flat(tree_map(lambda leaf: xp.broadcast_to(rates, leaf.shape[::-1]).T, params))

    def advance(step: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        slopes = flat(gradient(shaped(state[0]), step))
        sums, squares = _MEMORY * state[1] + slopes, _SQUARES_MEMORY * state[2] + slopes * slopes
        counts = [(1 - kept ** (step + 1)) / (1 - kept) for kept in (_MEMORY, _SQUARES_MEMORY)]
        size = xp.asarray((1 - step / steps) * counts[1] ** 0.5 / counts[0], rate.dtype)
        return state[0] - size * rate * sums / (xp.sqrt(squares) + 1e-8), sums, squares

    params = shaped(repeat(advance, (flat(params), 0 * rate, 0 * rate), steps)[0])
    finite = [xp.isfinite(leaf).all(axis=tuple(range(1, leaf.ndim))) for leaf in leaves(params)]
    return params, ~xp.stack(finite).all(axis=0)


def schedule(rows: int, steps: int) -> tuple[int, np.ndarray]:
    """The batch size, and each step's first row. Long tables get more steps, in a few sizes."""
    if rows <= BATCH:
        return BATCH, np.zeros(steps, int)
    steps *= int(np.clip(2 ** np.floor(np.log(rows / _ROWS_FOR_STEPS) / np.log(4)), 2, 16))
    return BATCH, np.round(scattered(steps) * (rows - BATCH)).astype(int)


def window(rows: Tree, start: Array, size: int) -> Tree:
    """A minibatch of rows that were shuffled beforehand, so that a slice is a random sample."""
    if size >= len(leaves(rows)[0]):
        return rows
    if namespace(rows, start) is np:
        return take(rows, slice(start, start + size))
    return tree_map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, size), rows)


def _keep_best(best: _Best, params: Tree, score: Array, patience: int) -> _Best:
    better = (score < best.score) & (best.age < patience)
    challenger, holder = _Best(params, score, jnp.zeros_like(best.age)), best._replace(age=best.age + 1)
    return jax.tree.map(lambda new, old: jnp.where(better, new, old), challenger, holder)
