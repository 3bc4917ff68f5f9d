"""Array functions that run on NumPy and JAX alike.

Fits and predictions are written once for both. On NumPy arrays they need no compilation and keep float64;
under a caller's `jit` or `vmap` they trace.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import Any, dataclass_transform

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

from ctlmeta.core.backend import is_loaded, leaves, register, tree_map

type Array = Any  # a NumPy array, a JAX array or a tracer
type Tree = Any  # any pytree of arrays

_BLOCK, _TRIANGLE_BLOCK = 4096, 16  # rows
_JITTER = 4e-6  # of a diagonal, so that rounding cannot make a system indefinite


def namespace(*trees: Tree) -> Any:
    if not is_loaded() or all(type(each) is np.ndarray for each in trees):
        return np
    return (
        jnp
        if any(type(leaf) is not np.ndarray and isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees))
        else np
    )


def is_traced(tree: Tree) -> bool:
    return is_loaded() and any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def alike(tree: Tree) -> Tree:
    """All leaves as JAX arrays if any is being traced, and otherwise all as NumPy arrays."""
    return tree_map(jnp.asarray, tree) if is_traced(tree) else tree_map(np.asarray, tree)


def static(**details: Any) -> Any:
    """A field of a `record` that is structure, and must be hashable."""
    return dataclasses.field(metadata={"static": True}, **details)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def record[Record](kind: type[Record]) -> type[Record]:
    """A frozen dataclass that is a pytree."""
    register(kind := dataclasses.dataclass(frozen=True, eq=False)(kind))
    return kind


def softmax(logits: Array, axis: int = -1) -> Array:
    if namespace(logits) is not np:
        return jax.nn.softmax(logits, axis=axis)
    raised = np.exp(logits - logits.max(axis=axis, keepdims=True))
    raised /= raised.sum(axis=axis, keepdims=True)
    return raised


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * namespace(logits).tanh(0.5 * logits)


def normal_quantiles(chances: Array) -> Array:
    """From a table, which needs no SciPy."""
    return namespace(chances).interp(chances, *_normal_table())


@cache
def _normal_table() -> tuple[np.ndarray, np.ndarray]:
    scores = np.linspace(-5, 5, 1001)
    return np.array(list(map(NormalDist().cdf, scores))), scores


def inverse_root(system: Array) -> Array:
    """The inverse Cholesky factor of `system` + I."""
    if namespace(system) is not np:
        return _inverse_factor(_steadied(system))
    # Columns of zeros at the end, such as padding, leave the identity as it is.
    root, size = np.eye(len(system), dtype=system.dtype), extent(system.diagonal())
    try:
        lower = np.linalg.cholesky(_steadied(system[:size, :size]))
    except np.linalg.LinAlgError:
        return root * np.nan  # as JAX has it
    # By blocks of rows, as NumPy has no triangular solver and its general one does eight times the work.
    for start in range(0, size, _TRIANGLE_BLOCK):
        own = slice(start, min(start + _TRIANGLE_BLOCK, size))
        root[own, own] = block = np.linalg.inv(lower[own, own])
        root[own, :start] = -block @ (lower[own, :start] @ root[:start, :start])
    return root


def root_of(system: Array) -> Array:
    """R, with RᵀR = `system` + I."""
    return namespace(system).linalg.cholesky(_steadied(system)).T


def _steadied(system: Array) -> Array:
    return system + namespace(system).diag(1 + _JITTER * system.diagonal())


def _inverse_factor(system: Array) -> Array:
    """On a CPU, JAX factors a batch by waiting on XLA's own threads, and fits that do so at once can deadlock."""

    def inverse(system: Array) -> Array:
        root = jax.lax.linalg.cholesky(system, symmetrize_input=False)
        return jax.lax.linalg.triangular_solve(root, jnp.eye(len(root), dtype=root.dtype), left_side=True, lower=True)

    return jax.lax.platform_dependent(system, cpu=jax.custom_batching.sequential_vmap(inverse), default=inverse)


def extent(values: np.ndarray) -> int:
    """How many entries there are up to the last that is not zero."""
    return int(np.flatnonzero(values).max(initial=-1)) + 1


def bucket(size: int, least: int = 8) -> int:
    """Round a size up to one of four steps per doubling, so that similar tables share a compilation."""
    step = max(least, 1 << max(int(size - 1).bit_length() - 3, 0))
    return max(-(-size // step), 1) * step


def pad(array: Array, *sizes: int, fill: float = 0) -> Array:
    """Extend the leading axes to `sizes`."""
    shape, corner = sizes + array.shape[len(sizes) :], tuple(slice(size) for size in array.shape)
    if namespace(array) is not np:
        return jnp.full(shape, fill, array.dtype).at[corner].set(array)
    padded = np.full(shape, fill, dtype=array.dtype)
    padded[corner] = array
    return padded


def padded_rows(function: Callable[[Array], Array], order: Array, tall: int, wide: int) -> Array:
    """`function(order)`, padded and in single precision. NumPy goes block by block, to spare a long table's copies."""
    if namespace(order) is not np:
        return pad(function(order).astype(jnp.float32), tall, wide)
    # JAX on a CPU takes an array that starts at a multiple of 64 bytes without copying it.
    spare = np.zeros(tall * wide + 16, np.float32)
    padded = spare[-spare.ctypes.data % 64 // 4 :][: tall * wide].reshape(tall, wide)
    for start in range(0, len(order), _BLOCK):
        block = function(order[start : start + _BLOCK])
        padded[start : start + len(block), : block.shape[1]] = block
    return padded


def segment_sum(values: Array, segments: Array, count: int) -> Array:
    if namespace(values, segments) is not np:
        return jax.ops.segment_sum(values, segments, count)
    if values.ndim == 1:
        return np.bincount(segments, values, count).astype(np.result_type(values, 1.0), copy=False)
    order, (present, sizes) = np.argsort(segments, kind="stable"), np.unique(segments, return_counts=True)
    sums = np.zeros((count, *values.shape[1:]))
    sums[present] = np.add.reduceat(values[order], np.cumsum(sizes) - sizes)
    return sums


def segment_sums(values: Array, segments: Array) -> Array:
    """Within each row of `values`, into as many places as it has."""
    count, size = values.shape
    places = size * namespace(segments).arange(count)[:, None] + segments
    return segment_sum(values.ravel(), places.ravel(), values.size).reshape(count, size)


def product(left: Array, right: Array) -> Array:
    """`left @ right` for a matrix `right`, as one large product and not many small ones."""
    *lead, size = left.shape
    return (left.reshape(math.prod(lead), size) @ right).reshape(*lead, right.shape[1])


def repeat(step: Callable[[Array, Tree], Tree], state: Tree, times: Array) -> Tree:
    """`jax.lax.fori_loop` from zero, or for NumPy arrays a plain loop."""
    if namespace(state, times) is not np:
        return jax.lax.fori_loop(0, times, step, state)
    for number in range(times):
        state = step(number, state)
    return state


def scan(step: Callable[[Tree, Tree], tuple[Tree, Tree]], state: Tree, items: Tree) -> tuple[Tree, Tree]:
    """`jax.lax.scan`, or for NumPy arrays a plain loop."""
    if namespace(state, items) is not np:
        return jax.lax.scan(step, state, items)
    results = []
    for index in range(len(leaves(items)[0])):
        state, result = step(state, take(items, index))
        results.append(result)
    return state, stack(results)


def mapped(function: Callable[..., Tree], *items: Tree) -> Tree:
    """`jax.vmap` over the leading axis, or for NumPy arrays a plain loop."""
    if namespace(items) is not np:
        return jax.vmap(function)(*items)
    return scan(lambda _, own: (None, function(*own)), None, items)[1]


def scattered(count: int) -> np.ndarray:
    """Points that cover [0, 1) evenly at any count, by steps of the golden ratio."""
    return np.arange(count) * 0.6180339887 % 1


def with_constant(x: Array) -> Array:
    xp = namespace(x)
    return xp.concatenate([xp.ones((len(x), 1), x.dtype), x], axis=1)


def in_double(tree: Tree) -> Tree:
    """Results of compiled members, for NumPy to go on with. Traced ones stay as they are."""
    return tree if is_traced(tree) else tree_map(lambda a: a.astype(float) if a.dtype.kind == "f" else a, tree)


def stack(trees: list[Tree]) -> Tree:
    return tree_map(lambda *leaves: namespace(leaves).stack(leaves), *trees)


def take(tree: Tree, index: Any) -> Tree:
    """Index the leading axes of every leaf."""
    return tree_map(lambda leaf: leaf[index], tree)
