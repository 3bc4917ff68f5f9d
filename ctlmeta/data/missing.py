"""Codes such as -99 that stand for a missing value."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from ctlmeta.data.roles import as_list, find_columns, loose, matching
from ctlmeta.data.values import label_key, parse
from ctlmeta.errors import listing, warn
from ctlmeta.options import Column, Missing

_USUAL = np.array([-9999, -999, -99, -98, -97, -88, -77, -9, 99, 777, 888, 999, 9999, 99999])


def by_column(missing: Missing) -> dict[Column, list]:
    """Codes for every column go under the glob "*"."""
    given = missing if isinstance(missing, Mapping) else {"*": missing}
    return {columns: as_list(codes) for columns, codes in given.items() if as_list(codes)}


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
        values = parse(pd.Series(codes, dtype=object)).dropna().to_numpy(float)
        coded = np.zeros(table.shape, bool)
        coded[:, chosen & numeric] = np.isin(table.iloc[:, chosen & numeric].to_numpy(float, na_value=np.nan), values)
        for index in np.flatnonzero(chosen & ~numeric):
            coded[:, index] = _coded_text(table.iloc[:, index], codes, values)
        if (hit := coded.any(axis=0)).any():
            blanked = table.iloc[:, hit].mask(coded[:, hit])
            attrs, table = table.attrs, pd.concat([table.iloc[:, ~hit], blanked], axis=1)[names]
            table.attrs = attrs
    return table


def suspected_codes(values: np.ndarray) -> dict[int, list[int]]:
    """By column of `values`, the usual codes that lie far outside everything else in it."""
    ends = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    found = {}
    for index in np.flatnonzero(np.isin(ends, _USUAL).any(axis=0)):
        distinct = np.unique(values[:, index])
        usual, others = np.isin(distinct, _USUAL), distinct[~np.isin(distinct, _USUAL) & ~np.isnan(distinct)]
        if len(others) < 2:
            continue
        codes, low, high = distinct[usual], others[0], others[-1]
        far = (codes < low - (high - low)) | (codes > high + (high - low)) | ((codes < -9) & (low >= 0))
        if far.any():
            found[int(index)] = codes[far].astype(int).tolist()
    return found


def warn_of_codes(values: np.ndarray, names: Sequence[str]) -> None:
    if found := suspected_codes(values):
        codes = ",".join(map(str, sorted({code for each in found.values() for code in each})))
        warn(
            f"{codes} in {listing(names[index] for index in found)} counts as a real value. "
            f"If it means missing, declare it: --missing={codes}."
        )


def _coded_text(column: pd.Series, codes: list, values: np.ndarray) -> np.ndarray:
    if isinstance(column.iloc[0], np.ndarray):
        return np.zeros(len(column), bool)
    rows, distinct = pd.factorize(column)
    words = {loose(label_key(code)) for code in codes}
    coded = np.array([loose(label_key(value)) in words for value in distinct], bool)
    return np.append(coded | parse(pd.Series(distinct, dtype=object)).isin(values).to_numpy(), False)[rows]
