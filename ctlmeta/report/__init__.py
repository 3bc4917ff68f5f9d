"""Results as tables, Matplotlib figures and self-contained HTML pages."""

from importlib import import_module
from typing import Any

__all__ = ["figures", "render", "write_report"]


def __getattr__(name: str) -> Any:
    """Matplotlib loads on first use, so that tables in the terminal do not wait for it."""
    if name not in __all__:
        raise AttributeError(f"module 'ctlmeta.report' has no attribute {name!r}")
    return getattr(import_module("ctlmeta.report.page"), name)
