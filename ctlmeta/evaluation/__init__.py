"""Protocols, baselines, metrics and explanation, with results as plain data."""

lazy from ctlmeta.evaluation.arms import ArmComparison, compare_arms
lazy from ctlmeta.evaluation.comparison import evaluate
lazy from ctlmeta.evaluation.explanation import Explanation, explain
lazy from ctlmeta.evaluation.results import Evaluation
lazy from ctlmeta.evaluation.scores.verdicts import Verdict
lazy from ctlmeta.evaluation.sites import SiteComparison, compare_sites
lazy from ctlmeta.evaluation.validation import Validation, validate

__all__ = [
    "ArmComparison",
    "Evaluation",
    "Explanation",
    "SiteComparison",
    "Validation",
    "Verdict",
    "compare_arms",
    "compare_sites",
    "evaluate",
    "explain",
    "validate",
]
