"""Prediction for small studies of people: zero-shot meta-learning and contextualized transfer learning."""

from ctlmeta.deferred import names_on_use

__version__ = "0.1.0"

# Names load on first use, so that `ctlmeta --help` and `ctlmeta.core` import no more than they need.
_HOMES = {
    "CTLClassifier": "estimators.single_kind",
    "CTLModel": "estimators.ctl.estimator",
    "CTLRegressor": "estimators.single_kind",
    "CTLSurvival": "estimators.single_kind",
    "ContextualNetwork": "estimators.network.estimator",
    "DataWarning": "errors",
    "InputError": "errors",
    "RiskScore": "estimators.upstream.risk_score",
    "Upstream": "estimators.upstream.upstream",
    "ZeroShotClassifier": "estimators.single_kind",
    "ZeroShotModel": "estimators.zeroshot.estimator",
    "ZeroShotRegressor": "estimators.single_kind",
    "ZeroShotSurvival": "estimators.single_kind",
    "attach_arrays": "data.columns.arrays",
    "combine": "estimators.sites.combining",
    "compare_arms": "evaluation",
    "compare_sites": "evaluation",
    "estimate_archetypes": "estimators.archetypes",
    "evaluate": "evaluation",
    "explain": "evaluation",
    "load": "estimators.storage.loading",
    "open_study": "estimators.studies",
    "read_table": "data.files.reading",
    "validate": "evaluation",
}
__all__ = sorted(_HOMES)
__getattr__ = names_on_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
