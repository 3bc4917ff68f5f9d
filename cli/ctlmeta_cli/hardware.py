"""JAX's settings for a command. The library itself changes none."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from ctlmeta.errors import InputError

_CACHE_BYTES = 200_000_000


def configure(device: str) -> None:
    """Settings go through the environment, so a mistake in the flags is reported before JAX is imported."""
    if "jax" not in sys.modules and (folder := _cache_folder()):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "jax" not in sys.modules and device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    # JAX would take three quarters of a card that others may share.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def require(device: str) -> None:
    if device == "auto":
        return
    import jax

    if jax.default_backend() != device:
        extra = {"gpu": "cuda", "tpu": "tpu"}.get(device, "")
        raise InputError(f"JAX finds no {device.upper()}. Install ctlmeta's [{extra}] extra, or use --device cpu.")


def discard_damaged(message: str) -> None:
    """JAX compiles anew when it cannot read a cache entry, but never replaces the entry."""
    name, folder = re.match(r"Error reading .*? for '([\w<>-]+)'", message), os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if name and folder:
        with suppress(OSError):
            for entry in Path(folder).glob(f"{name[1]}-*-cache"):
                entry.unlink()


def _cache_folder() -> Path | None:
    """Entries are executable code, so the folder must be the user's alone. The oldest go when it is full."""
    chosen = os.environ.get("CTLMETA_CACHE", "")
    if chosen.lower() == "off":
        return None
    try:
        folder = Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ctlmeta"), "compiled")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if hasattr(os, "getuid") and (folder.stat().st_uid != os.getuid() or folder.stat().st_mode & 0o077):
            return None
        size = 0
        for entry in sorted(folder.glob("*-cache"), key=lambda path: -path.stat().st_atime):
            if (size := size + entry.stat().st_size) > _CACHE_BYTES:
                entry.unlink(missing_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder
