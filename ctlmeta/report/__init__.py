"""Results as tables, Matplotlib figures and self-contained HTML pages."""

from ctlmeta.deferred import names_on_use

_PLOTS = (
    "archetypes benefit benefit_calibration calibration coefficients curve decision_curve effects groups map network "
    "patient risk_groups scores sites survival"
)
# Matplotlib loads on first use, so that tables in the terminal do not wait for it.
_HOMES = dict.fromkeys(("figures", "render", "tables", "write_report"), "page")
_HOMES |= {f"plot_{name}": "plots" for name in _PLOTS.split()}
__all__ = sorted(_HOMES)
__getattr__ = names_on_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
