"""Results as tables, Matplotlib figures and self-contained HTML pages."""

from importlib import import_module
from typing import Any

_PLOTS = (
    "archetypes benefit benefit_calibration calibration coefficients curve decision_curve effects groups map network "
    "patient risk_groups scores sites survival"
)
_HOMES = dict.fromkeys(("figures", "render", "tables", "write_report"), "page")
_HOMES |= {f"plot_{name}": "plots" for name in _PLOTS.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Matplotlib loads on first use, so that tables in the terminal do not wait for it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'ctlmeta.report' has no attribute {name!r}")
    return getattr(import_module(f"ctlmeta.report.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
