"""From a data file and a study to a table, its targets and an estimator."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from ctlmeta.data.arrays import attach_arrays, holds_arrays, stacked
from ctlmeta.data.reading import read_table
from ctlmeta.data.roles import as_table, find_columns
from ctlmeta.data.study import Study, array_files, parameters, read_study
from ctlmeta.data.writing import PathLike
from ctlmeta.errors import InputError, listing
from ctlmeta.estimators.archetypes import ArchetypeEstimate, estimate_archetypes
from ctlmeta.estimators.base import Estimator
from ctlmeta.estimators.ctl.contexts import context_columns
from ctlmeta.estimators.ctl.estimator import CTLModel
from ctlmeta.estimators.ctl.upstream import Upstream
from ctlmeta.estimators.loading import load
from ctlmeta.estimators.network.estimator import ContextualNetwork
from ctlmeta.estimators.zeroshot.estimator import ZeroShotModel

ESTIMATORS: dict[str, Any] = {"zeroshot": ZeroShotModel, "ctl": CTLModel, "network": ContextualNetwork}


class OpenStudy(NamedTuple):
    model: Any  # not yet fitted
    table: pd.DataFrame
    y: pd.DataFrame | None  # None for a network

    def fit(self) -> Any:
        return self.model.fit(self.table, self.y)


def open_study(method: str, data: PathLike | pd.DataFrame, study: PathLike | Study) -> OpenStudy:
    """Read the table, its arrays and upstream models, and set up the estimator that the study describes.

    `method` is "zeroshot", "ctl" or "network"; `study` is a study file, or a dict of its keys.
    """
    study = dict(study) if isinstance(study, Mapping) else read_study(study)
    table, study = _study_table(data, study)
    if upstream := study.get("upstream"):
        study["upstream"] = {name: _upstream(name, entry) for name, entry in upstream.items()}
    model = ESTIMATORS[method](**parameters(study, method))
    model.check_options()
    if method == "network":
        return OpenStudy(model, table, None)
    if not study.get("targets"):
        raise InputError("No target is named. Give --target COLUMN, or `targets` in the study file.")
    return OpenStudy(model, table, table[find_columns(study["targets"], table, "targets")])


def table_for(model: Estimator, data: PathLike, arrays: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read rows for a fitted model, with any .npy files that it needs."""
    labels = [model.origin_.id, model.subject, getattr(model, "group", None)]
    return attach_arrays(as_table(read_table(data, [str(name) for name in labels if name])), arrays or {})


def study_archetypes(data: PathLike | pd.DataFrame, study: Study, epsilon: float = 0.1) -> ArchetypeEstimate:
    """`estimate_archetypes` on a study's context modalities."""
    table, study = _study_table(data, study)
    reserved = find_columns([study[key] for key in ("id", "subject") if study.get(key)], table, "id")
    modalities = context_columns(CTLModel(context=study.get("context")), table, reserved).values()
    if not modalities:
        raise InputError("No context is named. Give --context NAME=COLUMNS, a study file, or --model.")
    parts = [stacked(table[names[0]]) if holds_arrays(table[names[0]]) else table[names] for names in modalities]
    return estimate_archetypes(parts, epsilon, study.get("recipe", "default"))


def _study_table(data: PathLike | pd.DataFrame, study: Study) -> tuple[pd.DataFrame, Study]:
    labels = [str(study[key]) for key in ("id", "subject", "group") if study.get(key)]
    table = as_table(data if isinstance(data, pd.DataFrame) else read_table(data, labels))
    if arrays := array_files(study):
        return attach_arrays(table, arrays), study | {"context": study["context"] | {name: [name] for name in arrays}}
    return table, study


def _upstream(name: str, entry: Any) -> Any:
    if not isinstance(entry, Mapping):
        return load(entry) if isinstance(entry, str) else entry
    if unknown := entry.keys() - {"model", "output", "columns"}:
        raise InputError(f"The upstream '{name}' has {listing(unknown)}; its keys are model, output and columns.")
    return Upstream(**{**entry, "model": _upstream(name, entry["model"])})
