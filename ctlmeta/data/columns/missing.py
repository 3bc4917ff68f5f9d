"""Declared codes, such as -99, that stand for a missing value."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from ctlmeta.data.columns.roles import as_list, find_columns, loose, matching
from ctlmeta.data.columns.values import label_key, parse
from ctlmeta.options import Column, Missing


def by_column(missing: Missing) -> dict[Column, list]:
    """Codes for every column go under the glob "*"."""
    given = missing if isinstance(missing, Mapping) else {"*": missing}
    return {columns: as_list(codes) for columns, codes in given.items() if as_list(codes)}


def merged(first: Missing, second: Missing) -> dict[Column, list]:
    first, second = by_column(first), by_column(second)
    return first | {columns: first.get(columns, []) + codes for columns, codes in second.items()}


def check_missing(missing: Missing, names: Iterable[str]) -> None:
    """A misspelt column would keep its codes as values."""
    if columns := [each for each in by_column(missing) if each != "*"]:
        find_columns(columns, names, "missing")


def blank_codes(table: pd.DataFrame, missing: Missing, never: Collection[Column | None] = ()) -> pd.DataFrame:
    """The table with the codes blanked, except in the columns of `never`: a patient may well be number 99."""
    for columns, codes in by_column(missing).items():
        names = list(table.columns)
        chosen = table.columns.isin(matching([columns], names))
        chosen &= ~table.columns.isin(matching([name for name in never if name is not None], names))
        numeric = np.array([dtype.kind in "iuf" for dtype in table.dtypes], bool)
        values = _code_numbers(codes)
        coded = np.zeros(table.shape, bool)
        block = table.iloc[:, chosen & numeric].to_numpy(float, na_value=np.nan)
        coded[:, chosen & numeric] = _coded_numbers(block, values)
        for index in np.flatnonzero(chosen & ~numeric):
            coded[:, index] = _coded_text(table.iloc[:, index], codes, values)
        if (hit := coded.any(axis=0)).any():
            blanked = table.iloc[:, hit].mask(coded[:, hit])
            attrs, table = table.attrs, pd.concat([table.iloc[:, ~hit], blanked], axis=1)[names]
            table.attrs = attrs
    return table


def is_coded(column: pd.Series | np.ndarray, codes: list) -> np.ndarray:
    """Which cells of one column hold one of the codes."""
    column, values = pd.Series(column), _code_numbers(codes)
    if column.dtype.kind in "iuf":
        return _coded_numbers(column.to_numpy(float, na_value=np.nan)[:, None], values)[:, 0]
    return _coded_text(column, codes, values)


def _code_numbers(codes: list) -> np.ndarray:
    return parse(pd.Series(codes, dtype=object)).dropna().to_numpy(float)


def _coded_numbers(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A column that was ever held in single precision has −99.90000153 for −99.9."""
    coded = np.isin(values, codes)
    with np.errstate(over="ignore"):
        if len(rounded := np.setdiff1d(codes.astype(np.float32).astype(float), codes)):
            coded |= np.isin(values, rounded) & ((values.astype(np.float32) == values) | np.isnan(values)).all(axis=0)
    return coded


def _coded_text(column: pd.Series, codes: list, values: np.ndarray) -> np.ndarray:
    if isinstance(column.iloc[0], np.ndarray):
        return np.zeros(len(column), bool)
    rows, distinct = pd.factorize(column)
    words = {loose(label_key(code)) for code in codes}
    coded = np.array([loose(label_key(value)) in words for value in distinct], bool)
    return np.append(coded | parse(pd.Series(distinct, dtype=object)).isin(values).to_numpy(), False)[rows]
