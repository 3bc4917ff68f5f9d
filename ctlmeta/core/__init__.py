"""Pure functions on arrays, for use inside your own `jit`, `vmap` and `grad`.

Start with `reptile` (meta-learning over any parameter tree) and `ctl` (the context encoder φ).
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
