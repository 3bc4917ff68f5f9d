"""The one driver. Folds, restarts, penalties, targets and held-out groups all run here as members."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from typing import Any

import jax
import numpy as np

from ctlmeta.core.arrays import Tree, take
from ctlmeta.progress import track

# A chunk stays within this much working memory, and takes seconds so that progress can be shown.
_CHUNK_BYTES = 5e8
_CHUNK_OPERATIONS = 1e11

Member = Callable[[Tree, Tree, Any], Tree]


# For loops over small arrays on a CPU, these halve the compilation and save a third of the run.
_CPU_OPTIONS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False, "xla_cpu_experimental_ynn_fusion_type": ""}


def _mapped(function: Member, structure: Hashable, members: Tree, shared: Tree) -> Tree:
    return jax.vmap(lambda member: function(member, shared, structure))(members)


@cache
def compiled() -> Any:
    """The jitted driver, with those of the options that this version of XLA has."""
    options = {}
    for name, value in _CPU_OPTIONS.items() if jax.default_backend() == "cpu" else ():
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: (), compiler_options={name: value}).lower().compile()
            options[name] = value
    return jax.jit(_mapped, static_argnums=(0, 1), compiler_options=options)


def run(
    function: Member,
    members: Tree,
    shared: Tree,
    structure: Hashable = None,
    *,
    memory: float = 1,
    operations: float = 1,
    description: str = "Fitting",
) -> Tree:
    """Compute `function(member, shared, structure)` for each entry along the leading axis of `members`.

    Only `function` and `structure` are static, so both must be hashable and equal from call to call for
    the compilation to be reused. `memory` (bytes) and `operations` are rough costs of one member, and
    set how many run at once. The result is a tree of NumPy arrays with a leading member axis.
    """
    count = len(jax.tree.leaves(members)[0])
    most = max(1, int(min(_CHUNK_BYTES / memory, _CHUNK_OPERATIONS / operations)))
    chunks = -(-count // most)
    # The last chunk repeats a member, so that all chunks have one shape.
    order = np.minimum(np.arange(chunks * -(-count // chunks)), count - 1).reshape(chunks, -1)
    members, shared = _single_precision(members), jax.device_put(_single_precision(shared))
    # Accelerators otherwise multiply float32 at much lower precision.
    with jax.default_matmul_precision("highest"):
        results = [
            jax.device_get(compiled()(function, structure, take(members, chunk), shared))
            for chunk in track(list(order), description)
        ]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def _single_precision(tree: Tree) -> Tree:
    """Results then do not depend on whether the caller has turned on JAX's 64-bit mode."""
    narrow = {"f": np.float32, "i": np.int32}
    return jax.tree.map(lambda leaf: np.asarray(leaf, narrow.get(np.asarray(leaf).dtype.kind)), tree)
