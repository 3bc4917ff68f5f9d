"""From a data file and a study to a table, its targets and an estimator."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

import ctlmeta
from ctlmeta.data.arrays import attach_arrays, holds_arrays, stacked
from ctlmeta.data.missing import by_column, check_missing
from ctlmeta.data.reading import read_table
from ctlmeta.data.roles import as_list, find_column, find_columns, loose, select
from ctlmeta.data.study import Study, array_files, check_keys, parameters, read_study, reading_options
from ctlmeta.data.writing import PathLike
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.archetypes import ArchetypeEstimate, estimate_archetypes
from ctlmeta.estimators.base import Estimator
from ctlmeta.estimators.ctl.contexts import context_columns
from ctlmeta.estimators.ctl.upstream import Upstream
from ctlmeta.estimators.loading import load
from ctlmeta.options import ContextOptions

_ESTIMATORS = {"zeroshot": "ZeroShotModel", "ctl": "CTLModel", "network": "ContextualNetwork"}
_NAMING = ("id", "group", "targets", "variables")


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
    model = getattr(ctlmeta, _ESTIMATORS[method])(**parameters(study, method))
    model.check_options()
    if method == "network":
        return OpenStudy(model, table, None)
    if not study.get("targets"):
        raise InputError("No target is named. Give --target COLUMN, or `targets` in the study file.")
    labels = [name for key in ("id", "subject", "group") for name in find_columns(study.get(key), table, key)]
    return OpenStudy(model, table, table[find_columns(study["targets"], table, "targets", labels)])


def table_for(
    model: Estimator, data: PathLike, arrays: Mapping[str, str] | None = None, study: Study | None = None
) -> pd.DataFrame:
    """Read rows for a fitted model as its training table was read, with any .npy files that it needs.

    `study` may add reading options and missing codes.
    """
    study, origin = study or {}, model.origin_
    missing = {model._named(columns): codes for columns, codes in by_column(model.missing).items()}
    for columns, codes in by_column(study.get("missing")).items():
        missing[columns] = missing.get(columns, []) + codes
    labels = [*as_list(getattr(model, "group", None)), *as_list(model.categorical)]
    table = read_table(
        data,
        model._named(model.subject),
        id=origin.id,
        categorical=list(map(model._named, labels)),
        missing=missing,
        expected=[*model.input_columns_[:100], *origin.shaping.get("spread", ())[:100]],
        like=origin.shaping,
        **reading_options(study),
    )
    check_missing(study.get("missing"), [*table, *origin.columns, *origin.shaping.get("spread", ())])
    table = attach_arrays(_respelt(table, [origin.id]), arrays or {})
    if (joined := origin.shaping.get("joined")) and not study.get("join"):
        select(table, model.input_columns_, f"The model was trained with --join {','.join(joined)}. It")
    return table


def study_archetypes(data: PathLike | pd.DataFrame, study: Study, epsilon: float = 0.1) -> ArchetypeEstimate:
    """`estimate_archetypes` on a study's context modalities."""
    table, study = _study_table(data, study)
    reserved = find_columns([study[key] for key in ("id", "subject") if study.get(key)], table, "id")
    modalities = context_columns(ContextOptions(context=study.get("context")), table, reserved).values()
    if not modalities:
        raise InputError("No context is named. Give --context NAME=COLUMNS, a study file, or --model.")
    parts = [stacked(table[names[0]]) if holds_arrays(table[names[0]]) else table[names] for names in modalities]
    return estimate_archetypes(parts, epsilon, study.get("recipe", "default"))


def _study_table(data: PathLike | pd.DataFrame, study: Study) -> tuple[pd.DataFrame, Study]:
    check_keys(study, "The study", also=["files"])
    named = [name for key in _NAMING for name in as_list(study.get(key)) if isinstance(name, str)]
    table = read_table(
        data,
        study.get("subject"),
        id=study.get("id"),
        categorical=[*as_list(study.get("group")), *as_list(study.get("categorical"))],
        missing=study.get("missing"),
        expected=named,
        **reading_options(study),
    )
    table = _respelt(table, [study.get("id"), *as_list(study.get("targets"))])
    row_id = find_column(study.get("id"), table, "id")
    if row_id and study.get("subject") is None and not table[row_id].dropna().is_unique:
        warn(f"'{row_id}' repeats, so rows that share it stay together in folds. For one row a person, give --visit.")
        study = study | {"subject": row_id}
    if arrays := array_files(study):
        return attach_arrays(table, arrays), study | {"context": study["context"] | {name: [name] for name in arrays}}
    return table, study


def _respelt(table: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    """Output is headed by the names that the user typed, whatever their letter case in this file."""
    spellings = {loose(name): name.strip() for name in names if isinstance(name, str) and name not in table}
    found = Counter(map(loose, table.columns)) if spellings else {}
    renamed = {name: spellings[key] for name in table if (key := loose(name)) in spellings and found[key] == 1}
    return table.rename(columns=renamed) if renamed else table


def _upstream(name: str, entry: Any) -> Any:
    if not isinstance(entry, Mapping):
        return load(entry) if isinstance(entry, str) else entry
    if unknown := entry.keys() - {"model", "output", "columns", "labels"}:
        raise InputError(
            f"The upstream '{name}' has {listing(unknown)}; its keys are model, output, columns and labels."
        )
    return Upstream(**{**entry, "model": _upstream(name, entry["model"])})
