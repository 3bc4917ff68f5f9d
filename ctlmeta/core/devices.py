"""Where members run: on every device of every process, or on the caller's `jax.default_device`."""

from functools import cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
lazy from jax.experimental.multihost_utils import process_allgather

from ctlmeta.core.arrays import Tree
from ctlmeta.errors import InputError

BY_MEMBER, EVERYWHERE = PartitionSpec("members"), PartitionSpec()

# For loops over small arrays, XLA's library of kernels is faster for products and slower for all else.
# The lower level saves up to a quarter of the compilation, and does not slow the run.
_LIBRARY = "xla_cpu_experimental_ynn_fusion_type"
_CPU_OPTIONS = {_LIBRARY: "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT", "xla_backend_optimization_level": 1}
# Summing by stages keeps long sums accurate. For short ones it only adds kernels, and a tenth to both times.
_PLAIN_SUMS, _SHORT_SUM = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}, 10_000


def mesh() -> Mesh:
    chosen = jax.default_device.value
    return Mesh([chosen] if isinstance(chosen, jax.Device) else jax.devices(chosen), ("members",))


def is_cpu(mesh: Mesh) -> bool:
    return mesh.devices[0].platform == "cpu"


def place(tree: Tree, mesh: Mesh, spec: PartitionSpec) -> Tree:
    """Every process holds the whole tree, and gives its own devices their parts."""
    sharding = NamedSharding(mesh, spec)
    return jax.tree.map(lambda leaf: jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__), tree)


def require_same_in_every_process(tree: Tree) -> None:
    """Otherwise the members of different fits would be mixed without a sign."""
    if jax.process_count() > 1:
        marks = process_allgather(np.array([_mark(leaf) for leaf in jax.tree.leaves(tree)], np.float32))
        if not np.allclose(marks, marks[0], rtol=1e-3, atol=1e-3):
            raise InputError("The processes do not agree. Give each the same data, settings and seed.")


def compiler_options(mesh: Mesh, shapes: Tree, long: bool) -> dict[str, Any]:
    """Over the many steps of a `long` training, the library's scratch space would scatter across gigabytes of heap."""
    short = all(size <= _SHORT_SUM for leaf in shapes for size in leaf.shape)
    options = _CPU_OPTIONS | (_PLAIN_SUMS if short else {}) | ({_LIBRARY: ""} if long else {})
    return {name: value for name, value in options.items() if is_cpu(mesh) and _accepted(name, value)}


def _mark(leaf: np.ndarray) -> tuple[Any, ...]:
    """A summary that tells arrays and their orders apart, and allows for machines that round differently."""
    sizes = abs(leaf.ravel().astype(np.float32, copy=False))
    return len(sizes), sizes.sum(), sizes[:: max(len(sizes) // 20, 2)].sum()


@cache
def _accepted(name: str, value: Any) -> bool:
    """XLA's options change from one version to the next."""
    try:
        jax.jit(lambda: (), compiler_options={name: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
