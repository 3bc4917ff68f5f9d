"""What the core needs of JAX before it is loaded. Predictions and small fits run on NumPy, and need not load it."""

import dataclasses
import sys
from collections.abc import Callable
from contextlib import nullcontext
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
    """`jax.tree.map`, which does not make JAX load."""
    if is_loaded():
        return jax.tree.map(function, tree, *others)
    if isinstance(tree, dict):
        return {key: tree_map(function, tree[key], *(each[key] for each in others)) for key in sorted(tree)}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(tree_map(function, *own) for own in zip(tree, *others, strict=True))
    if type(tree) in _waiting:
        names = [each.name for each in dataclasses.fields(tree) if not each.metadata.get("static")]
        parts = ({name: getattr(each, name) for name in names} for each in (tree, *others))
        return dataclasses.replace(tree, **tree_map(function, *parts))
    return None if tree is None else function(tree, *others)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


def precise[**Given, Result](function: Callable[Given, Result]) -> Callable[Given, Result]:
    """Accelerators otherwise multiply float32 at much lower precision."""

    @wraps(function)
    def scoped(*arguments: Given.args, **options: Given.kwargs) -> Result:
        with jax.default_matmul_precision("highest") if is_loaded() else nullcontext():
            return function(*arguments, **options)

    return scoped
