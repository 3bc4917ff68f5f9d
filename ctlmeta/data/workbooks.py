"""Reading Excel workbooks."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from ctlmeta.data.layout import SAMPLE_ROWS, TextColumns, column_names, find_header, header_position
from ctlmeta.data.limits import check_size
from ctlmeta.data.notation import find_decimal, with_plain_numbers
from ctlmeta.data.roles import loose, matching
from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.options import ReadingOptions


def read_workbook(content: bytes, options: ReadingOptions, text: TextColumns, expected: Sequence[str]) -> pd.DataFrame:
    try:
        sheet = _sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), options, expected)
    except CalamineError as error:
        raise InputError(f"it is damaged, locked with a password, or no Excel workbook ({error}).") from None
    check_size(sheet.total_height, sheet.total_width)
    rows = _cells(sheet)
    at = header_position(rows, options.header_row)
    names, rows = column_names(rows[at]), rows[at + 1 :]
    as_text = set(text(names))
    # A cell that holds a real fraction shows that numbers in this sheet are not typed as text.
    cells = (
        cell if isinstance(cell, str) else "0.5"
        for row in rows[:SAMPLE_ROWS]
        for name, cell in zip(names, row, strict=True)
        if name not in as_text and (isinstance(cell, str) or (isinstance(cell, float) and not cell.is_integer()))
    )
    decimal = options.decimal or find_decimal(cells, None)
    table = pd.DataFrame([[None if cell == "" else cell for cell in row] for row in rows], columns=names)
    return with_plain_numbers(table, decimal, as_text)


def _sheet(book: CalamineWorkbook, options: ReadingOptions, expected: Sequence[str]) -> CalamineSheet:
    """The sheet that was asked for, or the only one that can be meant."""
    names = book.sheet_names
    if options.sheet is not None:
        chosen = [name for name in names if loose(name) == loose(options.sheet)]
        if not chosen:
            raise InputError(
                f"it has no sheet '{options.sheet}', only {listing(names)}.{suggestion(options.sheet, names)}"
            )
        return book.get_sheet_by_name(chosen[0], load_merged_cells=True)
    sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets[:1]
    if len(tables) > 1:
        tables = [sheet for sheet in tables if matching(expected, _header(sheet))] or tables
    if len(tables) > 1:
        raise InputError(
            f"the data could be in any of the sheets {listing(each.name for each in tables)}. Give --sheet."
        )
    return tables[0]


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
