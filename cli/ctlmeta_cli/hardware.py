"""JAX's settings for a command. The library itself changes none."""

import os
import sys
from pathlib import Path

lazy import jax

from ctlmeta.core import backend
from ctlmeta.errors import InputError


def configure(device: str) -> None:
    """Settings go through the environment, so a mistake in the flags is reported before JAX is imported."""
    if "jax" in sys.modules:
        return
    backend.may_wait = True
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ctlmeta")
    os.environ["CTLMETA_CACHE"] = os.environ.get("CTLMETA_CACHE") or (str(usual) if usual.is_absolute() else "off")
    if device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    # JAX would take three quarters of a card that others may share.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def require(device: str) -> None:
    """An accelerator that is asked for by name runs even the smallest fit."""
    if device in ("auto", "cpu"):
        return
    if jax.default_backend() != device:
        extra = "cuda" if device == "gpu" else device
        raise InputError(f"JAX finds no {device.upper()}. Install ctlmeta's [{extra}] extra, or use --device cpu.")
    jax.config.update("jax_default_device", device)
