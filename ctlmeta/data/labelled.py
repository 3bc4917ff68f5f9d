"""Reading SPSS, Stata and SAS files, whose numbers may stand for labels."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from ctlmeta.data.limits import check_size
from ctlmeta.data.values import label_key
from ctlmeta.errors import InputError

ValueLabels = dict[str, dict[Any, str]]

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_labelled(path: Path, encoding: str | None) -> tuple[pd.DataFrame, ValueLabels]:
    """The numbers, blank where the file declares them missing, and each column's value labels."""
    read, given = getattr(pyreadstat, READERS[path.suffix.lower()]), {"encoding": encoding} if encoding else {}
    try:
        about = read(str(path), metadataonly=True, **given)[1]
        check_size(about.number_rows or 0, about.number_columns)
        table, about = read(str(path), **given)
        return table, about.variable_value_labels or _catalogue_labels(path, about.original_variable_types)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"it is damaged, or no {path.suffix} file ({error}).") from None


def fully_labelled(table: pd.DataFrame, labels: ValueLabels) -> list[str]:
    """The columns in which every value has a label. A scale labelled only at its ends is numbers."""
    return [name for name in table if name in labels and set(table[name].dropna()) <= {*labels[name], ""}]


def with_labels(table: pd.DataFrame, labels: ValueLabels, names: Collection[str]) -> pd.DataFrame:
    return table.assign(**{name: _labelled(table[name], labels[name]) for name in names if name in labels})


def _labelled(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    uses = Counter(labels.values())
    names = {code: label if uses[label] == 1 else f"{label} ({label_key(code)})" for code, label in labels.items()}
    return column.map(lambda code: names.get(code) or label_key(code), na_action="ignore").astype("category")


def _catalogue_labels(path: Path, formats: Mapping[str, str | None]) -> ValueLabels:
    """SAS keeps labels in a second file."""
    catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    found = [each for each in catalogues if each.is_file() and path.suffix.lower() in (".sas7bdat", ".xpt")]
    sets = pyreadstat.read_sas7bcat(str(found[0]))[1].value_labels if found else {}
    used = {name: (form or "").rstrip("0123456789.") for name, form in formats.items()}
    return {name: sets[form] for name, form in used.items() if form in sets}
