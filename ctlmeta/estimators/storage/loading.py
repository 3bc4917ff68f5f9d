"""Opening model files."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import ctlmeta
from ctlmeta.core import mixture
from ctlmeta.core.linear import splines
from ctlmeta.core.losses import Head
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.output.writing import PathLike
from ctlmeta.data.targets.target import Target
from ctlmeta.data.trials.diary import Diary
from ctlmeta.data.trials.measures import Measures, Residuals
from ctlmeta.errors import InputError
from ctlmeta.estimators.base import Estimator, Origin
from ctlmeta.estimators.conformal import Conformal
from ctlmeta.estimators.context import contexts
from ctlmeta.estimators.ctl import dictionary, ensemble, features, paper
from ctlmeta.estimators.ctl.fitted import CTLState, Predictor
from ctlmeta.estimators.network.fitted import NetworkState
from ctlmeta.estimators.network.graphs import Graphs
from ctlmeta.estimators.storage import container as model_file
from ctlmeta.estimators.upstream.upstream import Foreign, Upstream
from ctlmeta.estimators.zeroshot import checks, level, meta, post, surrogate
from ctlmeta.estimators.zeroshot.fitted import ZeroShotState

# A file can name only these. Their names and fields are the format: changing one needs a migration.
_ESTIMATORS = [
    *("CTLModel", "CTLRegressor", "CTLClassifier", "ContextualNetwork"),
    *("ZeroShotModel", "ZeroShotRegressor", "ZeroShotClassifier"),
]
_RECORDS: list[type] = [
    *(Origin, Target, Head, Conformal, Encoding),
    *(ZeroShotState, Measures, Residuals, Diary, post.PostModel, surrogate.Surrogate, level.Level),
    *(meta.MetaModel, checks.GroupCheck, checks.HiddenMeasure),
    *(CTLState, Predictor, contexts.Contexts, Upstream, Foreign, dictionary.Dictionary, paper.Published),
    *(ensemble.Ensemble, ensemble.Params, features.Features, splines.Splines, mixture.Encoder, mixture.Mixture),
    *(NetworkState, Graphs),
]


def load(path: PathLike, upstream: Mapping[str, Any] | None = None) -> Any:
    """Open a model file. No code in it is run.

    Parameters
    ----------
    upstream : dict, optional
        By name, any upstream that is not a ctlmeta model. A file cannot hold those.
    """
    records: dict[str, Callable[..., Any]] = {kind.__name__: kind for kind in _RECORDS}
    records |= {name: partial(_estimator, name) for name in _ESTIMATORS}
    records["Modality"] = partial(_modality, path, upstream or {})
    records["Scaling"] = _scaling
    model = model_file.read(path, records)
    if not isinstance(model, Estimator):
        raise InputError(f"{path} does not hold a ctlmeta model.")
    return model


def _estimator(name: str, **fields: Any) -> Estimator:
    """Imported on demand, as only some need scikit-learn."""
    return getattr(ctlmeta, name)._restored(**fields)


def _scaling(**fields: Any) -> Scaling:
    """Format 1 knew neither a column's sign nor whether its effect goes on."""
    return Scaling(**dict.fromkeys(("positive", "open_ended"), np.zeros(len(fields["center"]), bool)) | fields)


def _modality(path: PathLike, supplied: Mapping[str, Any], **fields: Any) -> contexts.Modality:
    modality = contexts.Modality(**fields)
    if not (modality.upstream and isinstance(modality.upstream.model, Foreign)):
        return modality
    if (given := supplied.get(modality.name)) is None:
        raise InputError(
            f"{path} needs its upstream '{modality.name}', a {modality.upstream.model.description}, which a model file "
            f"cannot hold. In Python, pass the same fitted one: load(path, upstream={{'{modality.name}': ...}})."
        )
    model = given.model if isinstance(given, Upstream) else given
    return replace(modality, upstream=replace(modality.upstream, model=model))
