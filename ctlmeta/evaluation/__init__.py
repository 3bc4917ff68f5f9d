"""Protocols, baselines, metrics and explanation, with results as plain data."""

from importlib import import_module
from typing import Any

# Names load on first use, as the baselines need scikit-learn.
_HOMES = {
    "ArmComparison": "arms",
    "Evaluation": "results",
    "Explanation": "explanation",
    "SiteComparison": "sites",
    "Validation": "validation",
    "Verdict": "scores.verdicts",
    "compare_arms": "arms",
    "compare_sites": "sites",
    "evaluate": "comparison",
    "explain": "explanation",
    "validate": "validation",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctlmeta.evaluation' has no attribute {name!r}")
    return getattr(import_module(f"ctlmeta.evaluation.{_HOMES[name]}"), name)
