"""From the numbers of an SPSS, Stata or SAS file to the categories that they stand for."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from ctlmeta.data.columns.missing import by_column
from ctlmeta.data.columns.roles import VALUE_LABELS, loose, matching
from ctlmeta.data.columns.values import label_key
from ctlmeta.options import Missing

ValueLabels = dict[str, dict[Any, str]]

_MOST_CODES = 23  # SPSS itself takes a column of more distinct numbers for a scale


class Codebook(NamedTuple):
    """What a file says about its columns."""

    labels: ValueLabels
    nominal: list[str]


def fully_labelled(table: pd.DataFrame, labels: ValueLabels) -> list[str]:
    """The columns in which every value has a label. A scale labelled only at its ends is numbers."""
    return [name for name in table if name in labels and set(table[name].dropna()) <= {*labels[name], ""}]


def nominal_codes(table: pd.DataFrame, codebook: Codebook) -> list[str]:
    """The columns that are marked nominal and look it. The mark alone is often just a default."""
    numeric = table.select_dtypes("number")
    marked = numeric.columns.intersection(codebook.nominal, sort=False)
    if len(marked) == numeric.shape[1] and (numeric % 1 > 0).any(axis=None):
        return []  # even the measurements are marked, so no one chose the levels
    return [name for name in marked if _are_codes(numeric[name].dropna(), codebook.labels.get(name, {}))]


def with_labels(table: pd.DataFrame, labels: ValueLabels, names: Collection[str]) -> pd.DataFrame:
    return table.assign(**{name: _labelled(table[name], labels.get(name, {})) for name in names})


def blank_labelled(table: pd.DataFrame, labels: ValueLabels, missing: Missing, never: Collection[str]) -> pd.DataFrame:
    """A labelled value may be declared missing by its number or its label, whichever of them its column holds."""
    names = [name for name in labels if name in table and name not in never]
    for columns, codes in by_column(missing).items():
        declared, blanked = set(map(_spelling, codes)), {}
        for name in matching([columns], names):
            shown = _shown(labels[name])
            gone = [code for code in shown if declared & set(map(_spelling, (code, shown[code], labels[name][code])))]
            if gone:
                blanked[name] = table[name].mask(table[name].isin([*gone, *map(shown.get, gone)]))
        table = table.assign(**blanked) if blanked else table
    return table


def occurring(table: pd.DataFrame, labels: ValueLabels) -> ValueLabels:
    """The labels of the values that the table has. pandas copies them with every column that it hands out."""
    found = {}
    for name in (name for name in labels if name in table):
        values = set(table[name].dropna().unique())
        codes = [code for code, shown in _shown(labels[name]).items() if code in values or shown in values]
        found[name] = {code: labels[name][code] for code in codes}
    return {name: each for name, each in found.items() if each}


def as_held(column: pd.Series, typed: Iterable[Any]) -> list[Any]:
    """Values that were typed as numbers or as labels, as whichever of the two the column holds."""
    labels = _labels_of(column)
    shown = _shown(labels)
    held = shown if isinstance(column.dtype, pd.CategoricalDtype) else {code: label_key(code) for code in labels}
    # A label may itself be a number, and then counts first.
    meant = {_spelling(code): held[code] for code in labels} | {_spelling(shown[code]): held[code] for code in labels}
    return [meant.get(_spelling(each), each) for each in typed]


def in_coded_order(column: pd.Series) -> list[str]:
    """The column's labels in the order of their numbers, if it was read as labels."""
    shown = _shown(_labels_of(column))
    whole = set(column.dropna()) <= set(shown.values()) and not any(isinstance(code, str) for code in shown)
    return [shown[code] for code in sorted(shown)] if whole else []


def _labels_of(column: pd.Series) -> Mapping[Any, str]:
    return column.attrs.get(VALUE_LABELS, {}).get(column.name, {})


def _are_codes(values: pd.Series, labels: Mapping[Any, str]) -> bool:
    """A few whole numbers that recur. Two make the same model either way, and labels at the ends mark a scale."""
    distinct = values.nunique()
    if not 3 <= distinct <= min(_MOST_CODES, len(values) / 2) or (values % 1).any():
        return False
    named = [code for code in labels if not isinstance(code, str)]
    return not (2 <= len(named) <= 3 and min(named) <= values.min() and values.max() <= max(named))


def _labelled(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    if not labels:
        return column.astype("category")
    names = _shown(labels)
    return column.map(lambda code: names.get(code) or label_key(code), na_action="ignore").astype("category")


def _shown(labels: Mapping[Any, str]) -> dict[Any, str]:
    """Numbers that share a label stay apart."""
    uses = Counter(labels.values())
    return {code: label if uses[label] == 1 else f"{label} ({label_key(code)})" for code, label in labels.items()}


def _spelling(code: Any) -> str:
    return loose(label_key(code)).replace("’", "'")
