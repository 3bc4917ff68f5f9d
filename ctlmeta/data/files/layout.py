"""Where the table is in a file that was laid out for people."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.columns.roles import is_unnamed, loose, told_apart
from ctlmeta.data.columns.values import MISSING_WORDS, label_key, present, tidy
from ctlmeta.errors import InputError, warn

TextColumns = Callable[[list[str]], list[str]]  # from the names in a header, those to keep as written

SAMPLE_ROWS = 200  # from the top of a file, enough to tell its layout

_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_WORD = re.compile(r"[^\W\d_]{3}")
_QUALTRICS = {("StartDate", "Start Date"), ("ResponseId", "Response ID"), ("RecordedDate", "Recorded Date")}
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
        if len(filled[n]) <= len(filled[header]) or _has_number(rows[n]):
            break
        header = n
    # Beside unnamed row names, a single column's name fills only half of its row.
    if filled[header] == {0, 1} and filled.get(header - 1) == {1} and _has_number(rows[header]):
        return header - 1
    return header


def _has_number(row: Sequence[Any]) -> bool:
    return any(_NUMBER.fullmatch(str(cell).strip()) for cell in row)


def rows_about_columns(header: Sequence[Any], below: Sequence[Sequence[Any]]) -> int:
    """How many rows under the names describe the columns, as a survey's questions and import ids do."""
    rows = [[str(cell).strip() for cell in row] for row in below[:2]]
    for count, row in enumerate(rows, 1):
        if 2 * sum(cell.startswith('{"ImportId"') for cell in row) > len(row):
            return count
    if rows and _QUALTRICS.intersection(zip(header, rows[0], strict=False)):
        return 1
    if len(below) > 2 and _are_questions(rows[0], below[1:SAMPLE_ROWS]):
        warn(f"The row under the column names, with '{rows[0][-1][:40]}', describes the columns and is skipped.")
        return 1
    return 0


def _are_questions(first: list[str], others: Sequence[Sequence[Any]]) -> bool:
    """Words in every cell, which no one else has, and different ones over several columns of numbers."""
    if not all(_WORD.search(cell) and loose(cell) not in MISSING_WORDS for cell in first):
        return False
    whole = [[str(cell).strip() for cell in row] for row in others if len(row) == len(first)]
    columns = [{cell for cell in column if loose(cell) not in MISSING_WORDS} for column in zip(*whole, strict=True)]
    pairs = list(zip(first, columns, strict=False))
    over_numbers = [cell for cell, column in pairs if column and all(map(_NUMBER.fullmatch, column))]
    return len(set(over_numbers)) >= 2 and not any(cell in column for cell, column in pairs)


def column_names(header: Sequence[Any]) -> list[str]:
    names = (tidy(cell) if isinstance(cell, str) else label_key(cell) for cell in header)
    return told_apart([name or f"Unnamed: {index}" for index, name in enumerate(names)])


def without_blanks(table: pd.DataFrame, keep_rows: bool = False, ignored: Sequence[str] = ()) -> pd.DataFrame:
    """Without empty columns that have no name, and rows that are empty outside the `ignored` columns."""
    blank = _blank(table, lambda column: column.astype(str).str.strip().eq(""))
    rows = ~blank[:, ~table.columns.isin(ignored)].all(axis=1) | keep_rows
    columns = ~(blank.all(axis=0) & np.array(list(map(is_unnamed, table.columns)), bool))
    return table if rows.all() and columns.all() else table.iloc[rows, columns].reset_index(drop=True)


def rows_without_values(table: pd.DataFrame) -> np.ndarray:
    """Marks the rows in which every cell is empty or a word such as NA."""
    return np.asarray(_blank(table, lambda column: present(column).isna()).all(axis=1))


def _blank(table: pd.DataFrame, blank_text: Callable[[pd.Series], pd.Series]) -> np.ndarray:
    blank = table.isna().to_numpy(bool, copy=True)
    for index in np.flatnonzero([dtype.kind == "O" for dtype in table.dtypes]):
        blank[:, index] |= blank_text(table.iloc[:, index]).to_numpy(bool, na_value=False)
    return blank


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
