"""Protocols, baselines, metrics and explanation, with results as plain data."""

from ctlmeta.evaluation.comparison import evaluate
from ctlmeta.evaluation.explanation import Explanation, explain
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.verdicts import Verdict
from ctlmeta.evaluation.validation import Validation, validate

__all__ = ["Evaluation", "Explanation", "Validation", "Verdict", "evaluate", "explain", "validate"]
