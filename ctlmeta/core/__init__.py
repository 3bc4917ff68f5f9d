"""Pure functions on arrays, for use inside your own `jit`, `vmap` and `grad`.

`ctl` and `zeroshot` have the whole fits as `plan`, `fit` and `predict`. `ctl` also has the context encoder φ, and
`reptile` is meta-learning over any parameter tree.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
