"""Prediction for small studies of people: zero-shot meta-learning and contextualized transfer learning."""

lazy from ctlmeta.data.columns.arrays import attach_arrays
lazy from ctlmeta.data.files.reading import read_table
lazy from ctlmeta.errors import DataWarning, InputError
lazy from ctlmeta.estimators.archetypes import estimate_archetypes
lazy from ctlmeta.estimators.ctl.estimator import CTLModel
lazy from ctlmeta.estimators.network.estimator import ContextualNetwork
lazy from ctlmeta.estimators.single_kind import (
    CTLClassifier,
    CTLRegressor,
    CTLSurvival,
    ZeroShotClassifier,
    ZeroShotRegressor,
    ZeroShotSurvival,
)
lazy from ctlmeta.estimators.sites.combining import combine
lazy from ctlmeta.estimators.storage.loading import load
lazy from ctlmeta.estimators.studies import open_study
lazy from ctlmeta.estimators.upstream.risk_score import RiskScore
lazy from ctlmeta.estimators.upstream.upstream import Upstream
lazy from ctlmeta.estimators.zeroshot.estimator import ZeroShotModel
lazy from ctlmeta.evaluation import compare_arms, compare_sites, evaluate, explain, validate

__version__ = "0.1.0"
__all__ = [
    "CTLClassifier",
    "CTLModel",
    "CTLRegressor",
    "CTLSurvival",
    "ContextualNetwork",
    "DataWarning",
    "InputError",
    "RiskScore",
    "Upstream",
    "ZeroShotClassifier",
    "ZeroShotModel",
    "ZeroShotRegressor",
    "ZeroShotSurvival",
    "attach_arrays",
    "combine",
    "compare_arms",
    "compare_sites",
    "estimate_archetypes",
    "evaluate",
    "explain",
    "load",
    "open_study",
    "read_table",
    "validate",
]
