"""Prediction for small studies of people: zero-shot meta-learning and contextualized transfer learning."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `ctlmeta --help` and `ctlmeta.core` import no more than they need.
_HOMES = {
    "CTLClassifier": "estimators.ctl.estimator",
    "CTLModel": "estimators.ctl.estimator",
    "CTLRegressor": "estimators.ctl.estimator",
    "ContextualNetwork": "estimators.network.estimator",
    "DataWarning": "errors",
    "InputError": "errors",
    "Upstream": "estimators.ctl.upstream",
    "ZeroShotClassifier": "estimators.zeroshot.estimator",
    "ZeroShotModel": "estimators.zeroshot.estimator",
    "ZeroShotRegressor": "estimators.zeroshot.estimator",
    "attach_arrays": "data.arrays",
    "estimate_archetypes": "estimators.archetypes",
    "evaluate": "evaluation",
    "explain": "evaluation",
    "load": "estimators.loading",
    "open_study": "estimators.studies",
    "read_table": "data.reading",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctlmeta' has no attribute {name!r}")
    return getattr(import_module(f"ctlmeta.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
