"""Protocols, baselines, metrics and explanation, with results as plain data."""

from ctlmeta.deferred import names_on_use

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
__getattr__ = names_on_use(__name__, _HOMES)
