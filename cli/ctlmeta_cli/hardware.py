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
    if device == "auto":
        return
    if jax.default_backend() != device:
        extra = {"gpu": "cuda", "tpu": "tpu"}.get(device, "")
        raise InputError(f"JAX finds no {device.upper()}. Install ctlmeta's [{extra}] extra, or use --device cpu.")
