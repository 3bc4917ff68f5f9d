"""Imports that wait for their first use. A command would otherwise load libraries that it never calls."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

# A command sets this. A program must not, as it could hand a model to JAX before the model's classes are registered.
jax_may_wait = False


class Deferred:
    """Stands for a module. `then` runs at each first use of one of its names."""

    def __init__(self, name: str, then: Callable[[], None] = lambda: None) -> None:
        self._name, self._then = name, then

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(import_module(self._name), name)
        self._then()
        setattr(self, name, value)
        return value


def names_on_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`. `homes` has the module within it that holds each name."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find


pyreadstat: Any = Deferred("pyreadstat")
special: Any = Deferred("scipy.special")
