"""What a result rests on: its columns, missing values, settings and versions."""

from collections.abc import Mapping
from dataclasses import fields
from importlib.metadata import version
from typing import Any

import pandas as pd

from ctlmeta.data.columns.roles import select
from ctlmeta.data.columns.values import MISSING_WORDS
from ctlmeta.estimators.storage.container import library_versions
from ctlmeta.options import ROLES, key_of


def missing_values(table: pd.DataFrame, y: pd.DataFrame, roles: Mapping[str, str]) -> pd.DataFrame:
    """A row for each target and input, with its role and how many of its cells are missing."""
    rows = []
    for source, named in ((y, dict.fromkeys(y, "target")), (select(table, roles), roles)):
        counts = source.isna().sum()
        for name, dtype in source.dtypes.items():
            if dtype.kind not in "iufb" and named[name] != "group":
                words = [isinstance(cell, str) and cell.strip().casefold() in MISSING_WORDS for cell in source[name]]
                counts[name] += sum(words)
        rows += [(name, role, int(counts[name])) for name, role in named.items()]
    return pd.DataFrame(rows, columns=["column", "role", "missing"])


def settings_of(model: Any) -> dict[str, Any]:
    """The recipe, the seed, and every setting that is not its default."""
    shown = {"recipe", "kind", "random_state", *model.changed_options()}
    declared = [
        each
        for each in fields(model)
        if each.name in shown and (each.metadata["panel"] != ROLES or each.name == "baseline")
    ]
    return {key_of(each): getattr(model, each.name) for each in declared}


def versions() -> dict[str, str]:
    return library_versions() | {name: version(name) for name in ("scikit-learn", "scipy")}
