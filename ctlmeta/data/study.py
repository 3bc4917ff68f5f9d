"""Study files: the roles of a table's columns, and any settings, in TOML."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

from ctlmeta.errors import InputError, suggestion
from ctlmeta.options import METHODS, key_of

Study = dict[str, Any]

# Keys that are no estimator's parameter.
OWN_KEYS = ("targets", "never_hold_out")


def read_study(path: str | PathLike[str]) -> Study:
    """The file's keys. Paths of upstream models and arrays are taken from the file's own folder."""
    try:
        study = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the study file {path}: {getattr(error, 'strerror', None) or error}") from None
    known = {*OWN_KEYS, *(key_of(declared) for options in METHODS.values() for declared in fields(options))}
    for key in study:
        if key not in known:
            raise InputError(f"{path} has an unknown key '{key}'.{suggestion(key, known)}")
    for table in ("baseline", "upstream"):
        if not isinstance(study.get(table, {}), dict):
            raise InputError(f"In {path}, '{table}' must be a table: a line [{table}], then NAME = VALUE lines.")
    for name, entry in study.get("upstream", {}).items():
        entry = entry if isinstance(entry, dict) else {"model": entry}
        study["upstream"][name] = entry | {"model": str(Path(path).parent / str(entry.get("model", "")))}
    for name, file in array_files(study).items():
        study["context"][name] = str(Path(path).parent / file)
    return study


def array_files(study: Study) -> dict[str, str]:
    """The context modalities that are .npy files."""
    context = study.get("context")
    entries = context.items() if isinstance(context, Mapping) else ()
    single = {name: value[0] if isinstance(value, list) and len(value) == 1 else value for name, value in entries}
    return {name: value for name, value in single.items() if isinstance(value, str) and value.endswith(".npy")}


def parameters(study: Study, method: str) -> dict[str, Any]:
    """The study's keys that are parameters of a method's estimator, under the estimator's names."""
    return {declared.name: study[key_of(declared)] for declared in fields(METHODS[method]) if key_of(declared) in study}


def study_text(study: Study) -> str:
    """The study as TOML."""

    def line(key: str, value: Any) -> str:
        name = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
        return f"{name} = {json.dumps(value, ensure_ascii=False)}\n"

    text = "".join(line(key, value) for key, value in study.items() if not isinstance(value, dict))
    for key, table in study.items():
        if isinstance(table, dict):
            text += f"\n[{key}]\n" + "".join(line(*entry) for entry in table.items())
    return text
