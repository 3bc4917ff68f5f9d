"""Study files: the roles of a table's columns, and any settings, in TOML."""

import json
import math
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import charset_normalizer

from ctlmeta.errors import InputError, suggestion
from ctlmeta.options import METHODS, ReadingOptions, check_value, key_of

Study = dict[str, Any]

# Keys that are no estimator's parameter.
OWN_KEYS = ("targets", "never_hold_out")
_LISTS = ("targets", "predictors", "pre", "post", "variables", "categorical", "missing", "real", "join")
# The tables of outcomes, each with the keys that are also likely names of its columns.
_OUTCOME_TABLES = {"event": ("time",), "exposure": ("count",), "ordinal": ()}
_NAMES_FIRST = ("ordinal",)  # their short form lists the names of their table, not a value for all
_SLASHES = 'In TOML a backslash starts an escape. Write paths with forward slashes, such as "C:/data/genes.csv".'


def read_study(path: str | PathLike[str]) -> Study:
    """The file's keys. Paths of joined files, upstream models and arrays are taken from the file's own folder."""
    study = read_toml(path, "study file")
    check_keys(study, str(path))
    _refuse_misplaced(study, str(path))
    _refuse_escapes(study, str(path))
    if "join" in study:
        study["join"] = [str(Path(path).parent / file) for file in joined_files(study)]
    for name, entry in study.get("upstream", {}).items():
        entry = entry if isinstance(entry, dict) else {"model": entry}
        if not is_equation(entry):
            study["upstream"][name] = entry | {"model": str(Path(path).parent / str(entry.get("model", "")))}
    for name, file in array_files(study).items():
        study["context"][name] = str(Path(path).parent / file)
    return study


def read_toml(path: str | PathLike[str], what: str) -> dict[str, Any]:
    try:
        return _parsed(_decoded(Path(path).read_bytes()))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the {what} {path}: {getattr(error, 'strerror', None) or error}") from None


def is_equation(entry: Any) -> bool:
    """Whether an upstream's entry is a published score, and names no file."""
    return isinstance(entry, Mapping) and "model" not in entry


def _decoded(content: bytes) -> str:
    """Offered Windows-1252 too, the library would misread some short UTF-8 files. No text is too odd to accept."""
    found = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16"], threshold=math.inf, preemptive_behaviour=False
    ).best()
    if found is None:
        raise InputError("its text is not UTF-8 or UTF-16. Save it again, choosing UTF-8 as the encoding.")
    return str(found).removeprefix("\ufeff")


def _parsed(text: str) -> Study:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1]
        raise InputError(f"{error}. {_SLASHES}" if "\\" in line else str(error)) from None


def check_keys(study: Study, source: str, also: Collection[str] = ()) -> None:
    known = {*OWN_KEYS, *also, *(key_of(each) for kind in METHODS.values() for each in fields(kind))}
    known |= {each.name for each in fields(ReadingOptions)}
    for key in study:
        if key not in known:
            raise InputError(f"{source} has an unknown key '{key}'.{suggestion(key, known)}")
    for table in ("baseline", "upstream", "event"):
        if not isinstance(study.get(table) or {}, Mapping):
            raise InputError(f"In {source}, '{table}' must be a table: a line [{table}], then NAME = VALUE lines.")
    for each in fields(ReadingOptions):
        check_value(each, study.get(each.name))


def _refuse_misplaced(study: Study, path: str) -> None:
    """In TOML, a line added at the end of the file lands in the last table."""
    settings = {key_of(each) for kind in METHODS.values() for each in fields(kind) if each.metadata["form"] is not list}
    for table in ("context", "baseline", *_OUTCOME_TABLES):
        # A modality may well be called count.
        lists = (*_LISTS, "horizon", *(("count", "continuous", "ordinal") if table in _OUTCOME_TABLES else ()))
        for key, value in study[table].items() if isinstance(study.get(table), dict) else ():
            column = key in _OUTCOME_TABLES.get(table, ()) and isinstance(value, str)
            if not column and (key in lists or (key in settings and not isinstance(value, list))):
                raise InputError(f"In {path}, '{key}' is inside [{table}]. Move it above the first line in brackets.")


def _refuse_escapes(study: Study, path: str) -> None:
    """Some backslashes are valid TOML: the one in "data\\new.csv" makes a line break."""
    for file in study_files(study):
        if re.search(r"[\x00-\x1f]", file):
            raise InputError(f"In {path}, the path {json.dumps(file, ensure_ascii=False)} is misread. {_SLASHES}")


def as_entries(key: str, value: Any) -> dict[Any, Any]:
    """A key's short form as a table: scales have no labels yet, and any other value is for every column."""
    if value is None or isinstance(value, Mapping):
        return dict(value or {})
    if key in _NAMES_FIRST:
        return {name: [] for name in (value if isinstance(value, list | tuple) else [value])}
    return {"*": value}


def study_files(study: Study) -> list[str]:
    """The upstream models, arrays and joined files that the study reads."""
    entries = [entry for entry in study.get("upstream", {}).values() if not is_equation(entry)]
    models = [str(entry.get("model", "") if isinstance(entry, dict) else entry) for entry in entries]
    return [*models, *array_files(study).values(), *joined_files(study)]


def joined_files(study: Study) -> list[str]:
    files = study.get("join") or []
    return [str(file) for file in ([files] if isinstance(files, str | int | PathLike) else files)]


def reading_options(study: Study) -> dict[str, Any]:
    """The study's keys that say how to read its data."""
    return {each.name: study[each.name] for each in fields(ReadingOptions) if each.name in study}


def array_files(study: Study) -> dict[str, str]:
    """The context modalities that are .npy files."""
    context = study.get("context")
    entries = context.items() if isinstance(context, Mapping) else ()
    single = {name: value[0] if isinstance(value, list) and len(value) == 1 else value for name, value in entries}
    return {name: value for name, value in single.items() if isinstance(value, str) and value.endswith(".npy")}


def parameters(study: Study, method: str) -> dict[str, Any]:
    """The study's keys that are parameters of a method's estimator, under the estimator's names."""
    return {declared.name: study[key_of(declared)] for declared in fields(METHODS[method]) if key_of(declared) in study}


def toml_line(key: str, value: Any) -> str:
    name = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
    return f"{name} = {json.dumps(value, ensure_ascii=False)}\n"


def study_text(study: Study) -> str:
    """The study as TOML."""

    text = "".join(toml_line(key, value) for key, value in study.items() if not isinstance(value, dict))
    for key, table in study.items():
        if isinstance(table, dict):
            text += f"\n[{key}]\n" + "".join(toml_line(*entry) for entry in table.items())
    return text
