"""Compiled programs, kept in the folder CTLMETA_CACHE so that a later process neither traces nor compiles."""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
lazy import jax
lazy from jax.experimental import serialize_executable

_MOST_BYTES = 200_000_000
_DIGEST = hashlib.sha256().digest_size


def kept(description: Any, devices: list[Any], compile: Callable[[], Any]) -> Any:
    """The program whose `description` has this `repr`. An entry that is missing or damaged is compiled and written."""
    # A program that JAX's own cache has loaded cannot be written again.
    if (folder := _folder()) is None or jax.process_count() > 1 or jax.config.values["jax_compilation_cache_dir"]:
        return compile()
    hardware = [(each.id, each.device_kind, each.client.platform_version) for each in devices]
    settings = sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS")
    name = hashlib.sha256(repr((description, hardware, settings, _installation())).encode())
    path = folder / f"{name.hexdigest()}-cache"
    with suppress(OSError):
        if (content := path.read_bytes())[:_DIGEST] == hashlib.sha256(content[_DIGEST:]).digest():
            path.touch()
            if b"lapack" in content:
                _link_factorisations()
            code, inputs, outputs = pickle.loads(content[_DIGEST:])
            return serialize_executable.deserialize_and_load(code, inputs, outputs, devices[0].client, devices)
    program = compile()
    with suppress(OSError):
        _write(path, pickle.dumps(serialize_executable.serialize(program)))
    return program


@cache
def _link_factorisations() -> None:
    """JAX finds LAPACK's routines while it lowers a call to one. A loaded program would crash without them."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2, dtype=np.float32))


def _write(path: Path, content: bytes) -> None:
    """The entries that were used longest ago go when the folder is full."""
    with NamedTemporaryFile(dir=path.parent, suffix="-cache", delete=False) as file:
        file.write(hashlib.sha256(content).digest() + content)
    os.replace(file.name, path)
    size = 0
    for entry in sorted(path.parent.glob("*-cache"), key=lambda each: -each.stat().st_mtime):
        if (size := size + entry.stat().st_size) > _MOST_BYTES:
            entry.unlink(missing_ok=True)


def _folder() -> Path | None:
    """Entries are executable code, so the folder must be the user's alone."""
    if (chosen := os.environ.get("CTLMETA_CACHE", "")).lower() in ("", "off"):
        return None
    with suppress(OSError):
        (folder := Path(chosen, "compiled")).mkdir(mode=0o700, parents=True, exist_ok=True)
        if not hasattr(os, "getuid") or (folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o077):
            return folder
    return None


@cache
def _installation() -> tuple[Any, ...]:
    """The core's source, the libraries that it traces through, and the processor's instructions."""
    source = hashlib.sha256(b"".join(each.read_bytes() for each in sorted(Path(__file__).parent.rglob("*.py"))))
    instructions = np.show_config(mode="dicts").get("SIMD Extensions")
    return source.hexdigest(), instructions, *map(version, ("jax", "jaxlib", "flax", "optax"))
