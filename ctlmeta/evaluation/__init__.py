"""Protocols, baselines, metrics and explanation, with results as plain data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctlmeta.evaluation.comparison import evaluate
    from ctlmeta.evaluation.explanation import Explanation, explain
    from ctlmeta.evaluation.results import Evaluation
    from ctlmeta.evaluation.scores.verdicts import Verdict
    from ctlmeta.evaluation.validation import Validation, validate

__all__ = ["Evaluation", "Explanation", "Validation", "Verdict", "evaluate", "explain", "validate"]
_HOMES = ["results", "explanation", "validation", "scores.verdicts", "comparison", "explanation", "validation"]


def __getattr__(name: str) -> Any:
    """The baselines load scikit-learn, which a command that only trains should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[__all__.index(name)]}"), name)
