"""Reading Excel workbooks."""

import io
import zipfile
from collections.abc import Collection, Sequence
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ctlmeta.data.columns.roles import loose, matching
from ctlmeta.data.files.layout import (
    SAMPLE_ROWS,
    TextColumns,
    column_names,
    find_header,
    header_position,
    rows_about_columns,
)
from ctlmeta.data.files.notation import find_decimal, with_plain_numbers
from ctlmeta.data.files.sheet_records import hidden_rows, without_far_cells
from ctlmeta.data.files.strays import find_strays, warn_of_strays
from ctlmeta.data.limits import check_size
from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.options import ReadingOptions


def read_workbook(content: bytes, options: ReadingOptions, text: TextColumns, expected: Sequence[str]) -> pd.DataFrame:
    rows, hidden = _open(content, options, expected)
    at = header_position(rows, options.header_row)
    start = at + 1 + rows_about_columns(rows[at], rows[at + 1 :])
    names, rows = column_names(rows[at]), _data_rows(rows, start, hidden, options.hidden_rows)
    as_text = set(text(names))
    columns = zip(names, zip(*rows[:SAMPLE_ROWS], strict=True), strict=False)
    typed = ([_as_typed(cell) for cell in cells] for name, cells in columns if name not in as_text)
    decimal = options.decimal or find_decimal(typed, None)
    table = pd.DataFrame([[None if cell == "" else cell for cell in row] for row in rows], columns=names)
    return with_plain_numbers(table, decimal, as_text, stated=bool(options.decimal))


def _open(content: bytes, options: ReadingOptions, expected: Sequence[str]) -> tuple[list[list[Any]], Collection[int]]:
    """The cells of the sheet that holds the data, and the positions of its hidden rows."""
    try:
        content, far = without_far_cells(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _only_sheet(book, expected) if options.sheet is None else _named_sheet(book, options.sheet)
        worksheets = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        hidden = hidden_rows(content, sheet.name, worksheets)
    except (CalamineError, zipfile.BadZipFile, ParseError) as error:
        if "limit exceeded" in str(error):
            raise InputError(
                "a sheet is too large, or has cells far from its table. Find them with Ctrl+End, and delete them."
            ) from None
        raise InputError(f"it is damaged, locked with a password, or no Excel workbook ({error}).") from None
    check_size(sheet.total_height, sheet.total_width)
    rows, near = _without_strays(_cells(sheet))
    warn_of_strays([*near, *far.get(sheet.name, ())])
    return rows, hidden


def _named_sheet(book: CalamineWorkbook, wanted: str) -> CalamineSheet:
    names = book.sheet_names
    chosen = [name for name in names if loose(name) == loose(wanted)]
    if not chosen:
        raise InputError(f"it has no sheet '{wanted}', only {listing(names)}.{suggestion(wanted, names)}")
    return book.get_sheet_by_name(chosen[0], load_merged_cells=True)


def _only_sheet(book: CalamineWorkbook, expected: Sequence[str]) -> CalamineSheet:
    """The one that can be meant. A hidden sheet is often an old copy, so it is read only by name."""
    shown = {each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible}
    sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in book.sheet_names]
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    tables = tables or [sheet for sheet in sheets if sheet.name in shown][:1] or sheets[:1]
    if len(tables) > 1:
        tables = [sheet for sheet in tables if matching(expected, _header(sheet))] or tables
    visible = [sheet for sheet in tables if sheet.name in shown]
    if len(visible) != 1:
        names = listing(each.name for each in visible or tables)
        where = f"any of the sheets {names}" if visible else f"a hidden sheet only: {names}"
        raise InputError(f"the data could be in {where}. Give --sheet.")
    return visible[0]


def _header(sheet: CalamineSheet) -> list[str]:
    rows = sheet.to_python(nrows=SAMPLE_ROWS)
    return column_names(rows[find_header(rows)])


def _cells(sheet: CalamineSheet) -> list[list[Any]]:
    """Rows as the sheet numbers them. A cell merged over several rows counts in each."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _without_strays(rows: list[list[Any]]) -> tuple[list[list[Any]], list[tuple[int, int]]]:
    """The rows, cut to where the table ends, and the places of the cells that were beyond."""
    # A stray is alone in the last row or column, which spares other sheets a look at every cell.
    if not rows or all(sum(cell != "" for cell in line) > 1 for line in (rows[-1], [row[-1] for row in rows])):
        return rows, []
    places = np.argwhere(np.array(rows, object) != "")
    strays = find_strays(places)
    if not strays.any():
        return rows, []
    height, width = places[~strays].max(axis=0) + 1
    return [row[:width] for row in rows[:height]], [(row, column) for row, column in places[strays].tolist()]


def _data_rows(rows: list[list[Any]], start: int, hidden: Collection[int], choice: str | None) -> list[list[Any]]:
    """People hide rows to exclude them, and as often leave a filter on by chance, so the user must say which."""
    end = next((n + 1 for n in reversed(range(start, len(rows))) if _is_filled(rows[n])), start)
    hidden = {n for n in hidden if start <= n < end}
    if not choice and (filled := [n + 1 for n in sorted(hidden) if _is_filled(rows[n])]):
        raise InputError(
            f"{len(filled):,} row(s) are hidden or filtered out: {listing(filled, 5)}. "
            "Give --hidden-rows keep to use them, or --hidden-rows skip to leave them out."
        )
    return [rows[n] for n in range(start, end) if choice == "keep" or n not in hidden]


def _is_filled(row: list[Any]) -> bool:
    return any(str(cell).strip() for cell in row)


def _as_typed(cell: Any) -> str:
    """A cell that holds a real fraction shows that numbers in this sheet are not typed as text."""
    if isinstance(cell, int | float):
        return str(int(cell)) if float(cell).is_integer() else "0.5"
    return cell if isinstance(cell, str) else ""
