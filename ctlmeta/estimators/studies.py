"""From a data file and a study to a table, its targets and an estimator."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import ctlmeta
from ctlmeta.data.columns.arrays import attach_arrays, holds_arrays, stacked
from ctlmeta.data.columns.missing import check_missing, merged
from ctlmeta.data.columns.roles import SHAPING, VALUE_LABELS, as_list, find_columns, loose, select
from ctlmeta.data.files.formats import Source, rereadable
from ctlmeta.data.files.layout import rows_without_values
from ctlmeta.data.files.reading import read_table
from ctlmeta.data.output.writing import PathLike
from ctlmeta.data.study import (
    Study,
    array_files,
    check_keys,
    is_equation,
    parameters,
    read_study,
    read_toml,
    reading_options,
    study_files,
)
from ctlmeta.data.study_targets import (
    declared_targets,
    find_targets,
    in_value_labels,
    numeric_columns,
    with_events,
    worded_scales,
)
from ctlmeta.errors import InputError, listing, prefixed, suggestion
from ctlmeta.estimators.archetypes import ArchetypeEstimate, estimate_archetypes
from ctlmeta.estimators.base import Estimator
from ctlmeta.estimators.context.contexts import context_columns
from ctlmeta.estimators.storage.loading import load
from ctlmeta.estimators.upstream.risk_score import KEYS, RiskScore
from ctlmeta.estimators.upstream.upstream import Upstream
from ctlmeta.options import ContextOptions

_ESTIMATORS = {"zeroshot": "ZeroShotModel", "ctl": "CTLModel", "network": "ContextualNetwork"}
_MAPPING = ("output", "columns", "labels", "other_people")  # the keys of any upstream
_NAMING = ("id", "group", "targets", "variables", "event", "ordinal", "count")


class OpenStudy(NamedTuple):
    model: Any  # not yet fitted
    table: pd.DataFrame
    y: pd.DataFrame | None  # each time has its event column beside it; None for a network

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
    if method == "ctl" and "group" in study and "treatment" not in study:
        study.pop("control", None)  # it is the zero-shot model's, in a file that serves both
    model = getattr(ctlmeta, _ESTIMATORS[method])(**parameters(study, method))
    model.check_options()
    if method == "network":
        return OpenStudy(model, table, None)
    if not (targets := find_targets(study, table)):
        raise InputError("No target is named. Give --target COLUMN, or `targets` in the study file.")
    model.set_params(**in_value_labels(study, table))
    return OpenStudy(model, table, table[with_events(targets, study, table)])


def load_for(path: PathLike, study: Study) -> Any:
    """A model file, with what a study says of values and units that would otherwise be refused."""
    model = load(path)
    same_units = [*as_list(model.same_units), *as_list(study.get("same_units"))]
    return model.set_params(
        real=merged(model.codes_by_name(model.real), study.get("real")) or None, same_units=same_units or None
    )


def table_for(
    model: Estimator,
    data: Source,
    arrays: Mapping[str, str] | None = None,
    study: Study | None = None,
    *,
    every_row: bool = False,
) -> pd.DataFrame:
    """Read rows for a fitted model as its training table was read, with any .npy files that it needs.

    `study` may add reading options and missing codes.
    """
    study, origin = study or {}, model.origin_
    table = _read_for(model, data, study, every_row=every_row, like=origin.shaping)
    check_missing(study.get("missing"), [*table, *origin.columns, *origin.shaping.get("spread", ())])
    table = attach_arrays(_respelt(table, [origin.id]), arrays or {})
    if (joined := origin.shaping.get("joined")) and not study.get("join"):
        select(table, model.input_columns_, f"The model was trained with --join {','.join(joined)}. It")
    return table


def open_frozen(
    path: PathLike, data: PathLike, arrays: Mapping[str, str], study: Study
) -> tuple[Upstream, pd.DataFrame, dict[str, Any]]:
    """A model file or a score's, the rows to validate it on, and the study's options for them.

    Where the study has that file as an upstream, its names and labels are mapped as they are there.
    """
    options = {key: study[key] for key in ("id", "subject") if study.get(key)}
    entries = [each for each in study.get("upstream", {}).values() if isinstance(each, Mapping) and "model" in each]
    entry = next((each for each in entries if Path(each["model"]).resolve() == Path(path).resolve()), {})
    upstream = _upstream(
        Path(path).name, {**entry, "model": str(path) if is_score_file(path) else load_for(path, study)}
    )
    if upstream.native:
        return upstream, table_for(upstream.model, data, arrays, study), options
    reading = {key: value for key, value in study.items() if key not in ("context", "targets", *_NAMING[1:])}
    return upstream, _study_table(data, reading)[0], options | {"real": study.get("real")}


def open_sites(paths: Sequence[PathLike], study: Study) -> dict[str, Any]:
    """Models to combine, named after their files, and the study's upstreams. Those may map a file's names."""
    entries, files = dict(study.get("upstream") or {}), [Path(each) for each in paths]
    listed = {Path(each).resolve() for each in study_files(study)}
    if twice := [each.name for each, count in Counter(each.resolve() for each in files).items() if count > 1]:
        raise InputError(f"{listing(twice)} is given twice. Each site counts once.")
    stems = Counter([*entries, *(each.stem for each in files)])
    entries |= {
        own.stem if stems[own.stem] == 1 else str(own): str(own) for own in files if own.resolve() not in listed
    }
    return {name: _upstream(name, entry) for name, entry in entries.items()}


def predict_file(
    model: Any,
    data: PathLike,
    arrays: Mapping[str, str] | None = None,
    study: Study | None = None,
    keep: Sequence[str] = (),
    **settings: Any,
) -> pd.DataFrame:
    """`model.predict_table(rows, **settings)` for every row of a file, then the columns of `keep` as it has them."""
    source = rereadable(data)
    table = table_for(model, source, arrays, study, every_row=True)
    kept = find_columns(keep, table, "keep")
    # A zero-shot model has nothing to say about a row that lacks even a group.
    empty = rows_without_values(table) if model.method == "zeroshot" else np.zeros(len(table), bool)
    result = model.predict_table(table[~empty] if empty.any() else table, **settings).reindex(table.index)
    kept = [name for name in kept if name not in result]
    return result.join(_copies(model, source, study or {}, table, kept)) if kept else result


def _copies(model: Estimator, source: Source, study: Study, table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Columns of `table`, read again as text, since the model may need the same ones as numbers."""
    like = model.origin_.shaping | table.attrs.get(SHAPING, {})
    sources = [each for each in like.get("spread", ()) if any(name.startswith(f"{each}_") for name in names)]
    # The first reading gave the warnings. No number of this one is used, so any decimal mark serves.
    with prefixed(None):
        copy = _read_for(model, source, study | {"decimal": "."}, every_row=True, like=like, verbatim=names + sources)
    return pd.DataFrame({name: (copy if name in copy else table)[name] for name in names})


def _read_for(model: Estimator, data: Source, study: Study, **how: Any) -> pd.DataFrame:
    labels = [*as_list(getattr(model, "group", None)), *as_list(model.categorical), *worded_scales(model.get_params())]
    return read_table(
        data,
        model.column_name(model.subject),
        id=model.origin_.id,
        categorical=list(map(model.column_name, labels)),
        missing=merged(model.codes_by_name(model.missing), study.get("missing")),
        expected=[*model.input_columns_[:100], *model.origin_.shaping.get("spread", ())[:100]],
        **how,
        **reading_options(study),
    )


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
        categorical=[*as_list(study.get("group")), *as_list(study.get("categorical")), *worded_scales(study)],
        numeric=numeric_columns(study),
        missing=study.get("missing"),
        expected=named,
        **reading_options(study),
    )
    table = _respelt(table, [study.get("id"), *as_list(study.get("targets") or declared_targets(study))])
    if arrays := array_files(study):
        return attach_arrays(table, arrays), study | {"context": study["context"] | {name: [name] for name in arrays}}
    return table, study


def _respelt(table: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    """Output is headed by the names that the user typed, whatever their letter case in this file."""
    spellings = {loose(name): name.strip() for name in names if isinstance(name, str) and name not in table}
    found = Counter(map(loose, table.columns)) if spellings else {}
    renamed = {name: spellings[key] for name in table if (key := loose(name)) in spellings and found[key] == 1}
    if not renamed:
        return table
    table = table.rename(columns=renamed)
    if labels := table.attrs.get(VALUE_LABELS):
        table.attrs[VALUE_LABELS] = {renamed.get(name, name): each for name, each in labels.items()}
    return table


def read_score(path: PathLike) -> Upstream:
    """A published score from a TOML file, which has the keys of its entry in a study file."""
    if not is_equation(entry := read_toml(path, "score")):
        raise InputError(f"{path} names a model, but should hold a score's `coefficients`.")
    return _upstream(Path(path).name, entry)


def is_score_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".toml"


def _upstream(name: str, entry: Any) -> Any:
    if not isinstance(entry, Mapping):
        return (read_score if is_score_file(entry) else load)(entry) if isinstance(entry, str) else entry
    own = KEYS if is_equation(entry) else ("model",)
    if unknown := [key for key in entry if key not in (*own, *_MAPPING)]:
        raise InputError(
            f"The upstream '{name}' has {listing(unknown)}; its keys are {', '.join([*own, *_MAPPING])}."
            + suggestion(unknown[0], [*own, *_MAPPING, "model"])
        )
    if own[0] not in entry:
        raise InputError(f"The upstream '{name}' needs a `model` file, or the `coefficients` of a published score.")
    try:
        model = _score(entry) if is_equation(entry) else _upstream(name, entry["model"])
    except InputError as error:
        raise InputError(f"In the upstream '{name}': {error}") from None
    given = {key: entry[key] for key in _MAPPING if key in entry}
    return replace(model, **given) if isinstance(model, Upstream) else Upstream(model, **given)


def _score(entry: Mapping[str, Any]) -> RiskScore:
    given = {key: entry[key] for key in KEYS if key in entry}
    for key in ("coefficients", "survival"):
        if isinstance(table := given.get(key), Mapping) and any(isinstance(each, Mapping) for each in table.values()):
            raise InputError(f'In TOML a key with a dot needs quotes, as in "0.5" = 0.98. One in {key} lacks them.')
    return RiskScore(**given)
