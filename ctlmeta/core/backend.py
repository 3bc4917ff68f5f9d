"""JAX and Optax for the rest of the core. Predictions run on NumPy, so a command loads these only when it fits."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ctlmeta import deferred

Function = TypeVar("Function", bound=Callable[..., Any])

_waiting: list[type] = []


def is_loaded() -> bool:
    """Until then no array can be one of JAX's."""
    return "jax" in sys.modules


def register(kind: type) -> None:
    """Make a dataclass a pytree, as soon as there is a JAX to tell."""
    _waiting.append(kind)
    if is_loaded() or not deferred.jax_may_wait:
        _register_waiting()


def _register_waiting() -> None:
    from jax.tree_util import register_dataclass

    while _waiting:
        register_dataclass(_waiting.pop())


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import optax
else:
    jax, jnp, optax = (deferred.Deferred(name, _register_waiting) for name in ("jax", "jax.numpy", "optax"))

__all__ = ["is_loaded", "jax", "jnp", "optax", "precise", "register", "tree_map"]


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`jax.tree.map`. The tuples and dicts that a prediction passes do not make it load."""
    if is_loaded() or hasattr(tree, "__dataclass_fields__"):
        return jax.tree.map(function, tree, *others)
    if isinstance(tree, dict):
        return {key: tree_map(function, own, *(each[key] for each in others)) for key, own in tree.items()}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(tree_map(function, *own) for own in zip(tree, *others, strict=True))
    return None if tree is None else function(tree, *others)


def precise(function: Function) -> Function:
    """Accelerators otherwise multiply float32 at much lower precision."""

    @wraps(function)
    def scoped(*arguments: Any, **options: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **options)

    return cast(Function, scoped)
