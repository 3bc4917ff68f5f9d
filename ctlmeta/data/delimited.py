"""Reading CSV and its relatives."""

import csv
import io
from collections import Counter
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from ctlmeta.data.layout import SAMPLE_ROWS, TextColumns, column_names, header_position
from ctlmeta.data.limits import check_size
from ctlmeta.data.notation import find_decimal, with_plain_numbers
from ctlmeta.data.values import MISSING_WORDS
from ctlmeta.errors import InputError
from ctlmeta.options import ReadingOptions

_SAMPLE_BYTES = 1_000_000
_BLOCK_BYTES = 2**26
_NULLS = sorted({" ", "NaN", *MISSING_WORDS, *map(str.upper, MISSING_WORDS)})


def read_delimited(content: bytes, options: ReadingOptions, text: TextColumns) -> pd.DataFrame:
    content = _as_utf8(content, options.encoding)
    lines = _first_lines(content, options.header_row or 0)
    separator = _separator(options.separator, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = [(row, reader.line_num) for row in reader]
    at = header_position([row for row, _ in records], options.header_row)
    (header, skipped), sample = records[at], [row for row, _ in records[at + 1 :] if "".join(row).strip()]
    names = column_names(_widened(header, sample, text))
    check_size(max(content.count(b"\n"), content.count(b"\r")) - skipped, len(names))
    if not sample:
        raise InputError("it has column names but no rows.")

    as_text = set(text(names))
    cells = (cell for row in sample for name, cell in zip(names, row, strict=False) if name not in as_text)
    decimal = options.decimal or find_decimal(cells, separator)
    # A quote counts as one only at the very start of a field.
    body = content[len("".join(lines[:skipped]).encode()) :].replace(
        f'{separator} "'.encode(), f'{separator}"'.encode()
    )
    table = _parse(body, names, separator, decimal or ".", as_text, skipped)
    return with_plain_numbers(table, decimal, as_text)


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    found = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=0.9).best()
    if found is None:
        raise InputError("it is no table, or its text is not UTF-8, UTF-16 or Windows-1252. Give --encoding.")
    return str(found).removeprefix("\ufeff").encode()


def _first_lines(content: bytes, above: int) -> list[str]:
    lines, size = [], 0
    for line in io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""):
        lines.append(line)
        size += len(line)
        if len(lines) >= above + (SAMPLE_ROWS if size < _SAMPLE_BYTES else 6):
            break
    return lines


def _separator(given: str | None, lines: list[str]) -> str:
    """The one that splits the most rows into the same number of fields."""
    if given is not None:
        given = "\t" if given in ("tab", "\\t") else str(given)
        if len(given.encode()) != 1 or given in '"\r\n':
            raise InputError(f"separator takes one character, or tab, not '{given}'.")
        return given

    def regularity(separator: str) -> tuple[int, int]:
        try:
            widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        except csv.Error:  # a wide row, split at the wrong character, is one overlong field
            return 0, 0
        return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))

    return max(",;\t|", key=regularity)


def _widened(header: list[str], rows: list[list[str]], text: TextColumns) -> list[str]:
    """The header with a name for each field, where the reason that it has more or fewer is plain."""
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(header)
    if not any("".join(row[min(width, len(header)) :]).strip() for row in [header, *rows]):
        return (header + [""] * width)[:width]
    # R writes no name over row names. That is believed only where the ids are expected in a first, unnamed column.
    names = column_names(["", *header])
    return names if width == len(names) and names[0] in text(names) else header


def _parse(body: bytes, names: list[str], separator: str, decimal: str, text: set[str], above: int) -> pd.DataFrame:
    ragged = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(separator, "").strip(" \t\x1a"):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged),
            # Words such as NA are missing among numbers, and stay as they are in a column of text.
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(text, pa.string()),
                null_values=_NULLS,
                true_values=["True", "TRUE", "true"],
                false_values=["False", "FALSE", "false"],
                decimal_point=decimal,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        line = above + body.count(b"\n", 0, max(body.find(row.text.encode()), 0)) + 1
        raise InputError(
            f"line {line}, '{row.text[:40]}', has {row.actual_columns} field(s) where the header has "
            f"{row.expected_columns}. Put quotes around text that holds '{separator}', and remove notes from the table."
        ) from None
    for index, field in enumerate(table.schema):
        if pa.types.is_string(field.type):
            _refuse_open_quote(table.column(index), field.name, separator, len(names))
    if any(map(pa.types.is_null, table.schema.types)):
        table = table.cast(
            pa.schema(f.with_type(pa.float64()) if pa.types.is_null(f.type) else f for f in table.schema)
        )
    return table.to_pandas(date_as_object=False)


def _refuse_open_quote(column: pa.ChunkedArray, name: str, separator: str, width: int) -> None:
    """A quote that is never closed swallows the rows after it into one cell."""
    long = pyarrow.compute.match_substring_regex(column, "[\r\n]")
    for cell in column.filter(long).to_pylist():
        if width > 2 and any(line.count(separator) >= width - 1 for line in cell.splitlines()[1:]):
            raise InputError(f"a quote before '{cell[:20].splitlines()[0]}' in '{name}' is never closed. Remove it.")
