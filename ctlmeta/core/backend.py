"""What the core needs of JAX before it is loaded. Predictions run on NumPy, so a command loads it only to fit."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

lazy import jax

# A command sets this. A program must not, as it could hand a model to JAX before the model's classes are registered.
may_wait = False
_waiting: list[type] = []


def is_loaded() -> bool:
    """Until then no array can be one of JAX's. From then on, it knows every registered class."""
    if loaded := "jax" in sys.modules:
        _tell_jax()
    return loaded


def register(kind: type) -> None:
    """Make a dataclass a pytree, as soon as there is a JAX to tell."""
    _waiting.append(kind)
    if is_loaded() or not may_wait:
        _tell_jax()


def _tell_jax() -> None:
    while _waiting:
        jax.tree_util.register_dataclass(_waiting.pop())


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`jax.tree.map`. The tuples and dicts that a prediction passes do not make it load."""
    if is_loaded() or hasattr(tree, "__dataclass_fields__"):
        _tell_jax()
        return jax.tree.map(function, tree, *others)
    if isinstance(tree, dict):
        return {key: tree_map(function, own, *(each[key] for each in others)) for key, own in tree.items()}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(tree_map(function, *own) for own in zip(tree, *others, strict=True))
    return None if tree is None else function(tree, *others)


def precise[**Given, Result](function: Callable[Given, Result]) -> Callable[Given, Result]:
    """Accelerators otherwise multiply float32 at much lower precision."""

    @wraps(function)
    def scoped(*arguments: Given.args, **options: Given.kwargs) -> Result:
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **options)

    return scoped
