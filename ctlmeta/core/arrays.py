"""Array functions that run on NumPy and JAX alike.

Fitted models predict through the same functions that trained them. On NumPy arrays those need no
compilation and keep float64; on JAX arrays they trace.
"""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Array: TypeAlias = Any  # a NumPy array, a JAX array or a tracer
Tree: TypeAlias = Any  # any pytree of arrays


def namespace(*arrays: Array) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def softmax(logits: Array, axis: int = -1) -> Array:
    if namespace(logits) is jnp:
        return jax.nn.softmax(logits, axis=axis)
    raised = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return raised / raised.sum(axis=axis, keepdims=True)


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * namespace(logits).tanh(0.5 * logits)


def bucket(size: int, least: int = 8) -> int:
    """Round a size up to one of four steps per doubling, so that similar tables share a compilation."""
    step = max(least, 1 << max(int(size - 1).bit_length() - 3, 0))
    return max(-(-size // step), 1) * step


def pad(array: np.ndarray, *sizes: int, fill: float = 0) -> np.ndarray:
    """Extend the leading axes to `sizes`."""
    padded = np.full(sizes + array.shape[len(sizes) :], fill, dtype=array.dtype)
    padded[tuple(slice(size) for size in array.shape)] = array
    return padded


def stack(trees: list[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def take(tree: Tree, index: Any) -> Tree:
    """Index the leading axes of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)
