"""Protocols, baselines, metrics and explanation, with results as plain data."""

from ctlmeta.evaluation.comparison import evaluate
from ctlmeta.evaluation.explanation import Explanation, explain
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.verdicts import Verdict

__all__ = ["Evaluation", "Explanation", "Verdict", "evaluate", "explain"]
