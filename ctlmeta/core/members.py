"""The one driver. Folds, restarts, penalties, targets and held-out groups all run here as members."""

import gc
import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
lazy import jax

from ctlmeta.core import programs
from ctlmeta.core.arrays import Tree, alike, is_traced, take
from ctlmeta.core.backend import is_loaded, leaves, precise, tree_map
from ctlmeta.progress import track
lazy from ctlmeta.core import devices

# What runs at once on a device stays within this much memory, and takes seconds so that progress can be shown.
_CHUNK_BYTES = 5e8
_CHUNK_OPERATIONS = 1e11
_MOST_THREADS = 4
# Below so many operations, compiling pays only after about ten fits. NumPy keeps up longer where LAPACK does the work.
STEPS_COMPILE, SOLVES_COMPILE = 2e10, 2e11
_HEAP_BYTES = 30_000_000

Members = Callable[[Tree, Tree, Any], Tree]


class Work(NamedTuple):
    """What one member takes, roughly. It sets how many run at once, and on what."""

    memory: float = 1  # bytes
    operations: float = 1
    compile_from: float = 0  # operations of all members, below which they run on NumPy
    long: bool = False  # thousands of steps on a large table
    alone: bool = False  # a CPU is faster at one of them than at a batch


def run(
    function: Members,
    members: Tree,
    shared: Tree,
    structure: Hashable = None,
    work: Work = Work(),  # noqa: B008
    description: str = "Fitting",
) -> Tree:
    """Compute `function(members, shared, structure)`, in chunks along the leading axis of `members`.

    Only `function` and `structure` are static, so both must be hashable and equal from call to call for
    the compilation to be reused.

    The result is a tree of NumPy arrays with a leading member axis, whole in every process. Under a caller's `jit`
    or `vmap` the members join the caller's program instead.
    """
    members, shared = _single_precision(members), _single_precision(shared)
    count = len(leaves(members)[0])
    chunks = _chunks(count, max(1, int(_CHUNK_BYTES / max(work.memory, 1))), device_count=1, threads=1)
    if is_traced((members, shared)):
        members, shared = alike((members, shared))
        found = jax.lax.map(lambda own: function(own, shared, structure), take(members, chunks))
        return tree_map(lambda leaf: leaf.reshape(chunks.size, *leaf.shape[2:])[:count], found)
    if count * work.operations < work.compile_from and not _devices_chosen():
        # Once glibc has freed a block this large it keeps smaller ones, and no longer maps each step's arrays anew.
        np.empty(_HEAP_BYTES, np.uint8)
        with np.errstate(all="ignore"):  # divergence is a status
            results = [function(take(members, chunk), shared, structure) for chunk in track([*chunks], description)]
    else:
        results = _on_devices(function, members, shared, structure, work, description)
        gc.collect(0)  # JAX lets go of the table's arrays only at a collection
    return tree_map(lambda *parts: np.concatenate(parts)[:count], *results)


def _on_devices(
    function: Members, members: Tree, shared: Tree, structure: Hashable, work: Work, name: str
) -> list[Tree]:
    mesh = devices.mesh()
    devices.require_same_in_every_process((members, shared))
    # XLA keeps hardly more than one core busy with arrays this small, so a lone CPU runs several chunks at once.
    lone = mesh.size == 1 and devices.is_cpu(mesh)
    threads = min(os.cpu_count() or 1, _MOST_THREADS) if lone else 1
    most = max(1, int(min(_CHUNK_BYTES / max(work.memory, 1) / threads, _CHUNK_OPERATIONS / max(work.operations, 1))))
    chunks = _chunks(len(leaves(members)[0]), 1 if lone and work.alone else most, mesh.size, threads)
    shapes, tree = jax.tree.flatten(tree_map(jax.typeof, (take(members, chunks[0]), shared)))
    program = compiled(function, structure, mesh, tree, tuple(shapes), work.long)
    shared = devices.place(shared, mesh, devices.EVERYWHERE)

    def compute(chunk: np.ndarray) -> Tree:
        return jax.device_get(program(devices.place(take(members, chunk), mesh, devices.BY_MEMBER), shared))

    with ThreadPoolExecutor(threads) as pool:
        try:
            return [each.result() for each in track([pool.submit(compute, chunk) for chunk in chunks], name)]
        finally:
            pool.shutdown(cancel_futures=True)
            tree_map(lambda leaf: leaf.delete(), shared)


@lru_cache(maxsize=128)
@precise
def compiled(
    function: Members, structure: Hashable, mesh: Any, tree: Any, shapes: tuple[Any, ...], long: bool
) -> Callable[[Tree, Tree], Tree]:
    """Each device runs its share of the members by itself; only the results travel."""
    specs, on = (devices.BY_MEMBER, devices.EVERYWHERE), partial(jax.sharding.NamedSharding, mesh)

    def compile() -> Any:
        def fit(members: Tree, shared: Tree) -> Tree:
            return function(members, shared, structure)

        if mesh.size > 1:
            fit = jax.shard_map(fit, mesh=mesh, in_specs=specs, out_specs=specs[0], check_vma=False)
        program = jax.jit(fit, in_shardings=tuple(map(on, specs)), out_shardings=on(devices.EVERYWHERE))
        return program.lower(*tree.unflatten(shapes)).compile(devices.compiler_options(mesh, shapes, long))

    # Only the core's own source is known not to have changed.
    if not function.__module__.startswith(f"{__package__}."):
        return compile()
    name = function.__module__, function.__name__
    return programs.kept((name, structure, tree, shapes, long), list(mesh.devices), compile)


def _devices_chosen() -> bool:
    return is_loaded() and (jax.default_device.value is not None or jax.distributed.is_initialized())


def _chunks(count: int, most: int, device_count: int, threads: int) -> np.ndarray:
    """Members' numbers, (chunks, members at once). The last is repeated so that all chunks have one shape."""
    rounds = -(-count // (most * device_count * threads))
    size = device_count * -(-count // (rounds * threads * device_count))
    return np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)


def _single_precision(tree: Tree) -> Tree:
    """Results then do not depend on whether the caller has turned on JAX's 64-bit mode."""
    narrow = {"f": np.float32, "i": np.int32}

    def narrowed(leaf: Any) -> Any:
        leaf = leaf if is_traced(leaf) else np.asarray(leaf)
        return leaf.astype(narrow.get(leaf.dtype.kind, leaf.dtype), copy=False)

    return tree_map(narrowed, tree)
