"""Where the table is in a file that was laid out for people."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.roles import is_unnamed, loose
from ctlmeta.data.values import label_key, tidy
from ctlmeta.errors import InputError, warn

TextColumns = Callable[[list[str]], list[str]]  # from the names in a header, those to keep as written

SAMPLE_ROWS = 200  # from the top of a file, enough to tell its layout

_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_SUMMARY = re.compile(r"((grand|sub) ?)?totals?|sum|mean|average|median|summe|gesamt|mittelwert|moyenne")


def header_position(rows: Sequence[Sequence[Any]], given: int | None) -> int:
    """`given` counts from one. A guess that passes over any text is stated."""
    if given is not None:
        if given > len(rows):
            raise InputError(f"there is no row {given} to take the column names from.")
        return given - 1
    found = find_header(rows)
    if any(str(cell).strip() for row in rows[:found] for cell in row):
        warn(f"The column names are taken from row {found + 1}, and the text above is skipped (see --header-row).")
    return found


def find_header(rows: Sequence[Sequence[Any]]) -> int:
    """The position of the row of column names, below any title, notes or headings over several columns."""
    filled = {n: {i for i, cell in enumerate(row) if str(cell).strip()} for n, row in enumerate(rows[:SAMPLE_ROWS])}
    if not (filled := {n: cells for n, cells in filled.items() if cells}):
        raise InputError("it is empty.")
    widest = max(map(len, filled.values()))
    header, *below = [n for n, cells in filled.items() if 2 * len(cells) > widest]
    for n in below:
        if len(filled[n]) <= len(filled[header]) or any(_NUMBER.fullmatch(str(cell).strip()) for cell in rows[n]):
            break
        header = n
    return header


def column_names(header: Sequence[Any]) -> list[str]:
    names = (tidy(cell) if isinstance(cell, str) else label_key(cell) for cell in header)
    return [name or f"Unnamed: {index}" for index, name in enumerate(names)]


def without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """Without empty rows, and without empty columns that have no name."""
    blank = table.isna().to_numpy(bool, copy=True)
    for index in np.flatnonzero([dtype.kind == "O" for dtype in table.dtypes]):
        blank[:, index] |= table.iloc[:, index].astype(str).str.strip().eq("").to_numpy(bool, na_value=False)
    rows, columns = ~blank.all(axis=1), ~(blank.all(axis=0) & np.array(list(map(is_unnamed, table.columns)), bool))
    return table if rows.all() and columns.all() else table.iloc[rows, columns].reset_index(drop=True)


def refuse_totals(table: pd.DataFrame) -> None:
    """A row of totals or means under the data would pass for one more person."""
    if len(table) < 10:
        return
    for row in range(len(table) - 4, len(table)):
        cells = table.iloc[row, :3]
        for index, cell in enumerate(cells):
            named = isinstance(cell, str) and _SUMMARY.fullmatch(loose(cell).rstrip(":"))
            if named and not table.iloc[:row, index].eq(cell).any():
                raise InputError(f"data row {row + 1}, '{cell}', looks like a summary of the others. Remove it.")
    above = table.select_dtypes("number").iloc[:, :50].astype(float)
    last, above = above.iloc[-1].to_numpy(), above.iloc[:-1]
    sums = np.isclose(last, above.sum(), rtol=1e-6, atol=0) & ((above.abs() > 0).sum() >= 5).to_numpy()
    if 2 * (sums & (last > above.max().to_numpy())).sum() > max(np.isfinite(last).sum() - 1, 1):
        raise InputError(f"data row {len(table)} holds the totals of the others. Remove it.")
