"""Reading CSV and its relatives."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from ctlmeta.data.columns.values import MISSING_WORDS
from ctlmeta.data.files.layout import SAMPLE_ROWS, TextColumns, column_names, header_position, rows_about_columns
from ctlmeta.data.files.notation import find_decimal, with_plain_numbers
from ctlmeta.data.files.ticks import are_ticks, may_be_ticks
from ctlmeta.data.limits import check_size
from ctlmeta.errors import InputError
from ctlmeta.options import ReadingOptions

_SAMPLE_BYTES = 1_000_000
_QUOTED_BYTES = 100_000
_BLOCK_BYTES = 2**26
_NULLS = sorted({" ", "NaN", *MISSING_WORDS, *map(str.upper, MISSING_WORDS)})


def read_delimited(content: bytes, options: ReadingOptions, text: TextColumns) -> pd.DataFrame:
    content = _as_utf8(content, options.encoding)
    lines = _first_lines(content, options.header_row or 0)
    separator = _separator(options.separator, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = [(row, reader.line_num) for row in reader]
    at = header_position([row for row, _ in records], options.header_row)
    header, below = records[at][0], [record for record in records[at + 1 :] if "".join(record[0]).strip()]
    about = rows_about_columns(header, [row for row, _ in below])
    skipped, sample = [records[at], *below][about][1], [row for row, _ in below[about:]]
    names = column_names(_widened(header, sample, text))
    check_size(max(content.count(b"\n"), content.count(b"\r")) - skipped, len(names))
    if not sample:
        raise InputError("it has column names but no rows.")

    as_text = set(text(names))
    columns = dict(zip(names, zip_longest(*sample, fillvalue=""), strict=False))
    columns = {name: cells for name, cells in columns.items() if name not in as_text}
    decimal = options.decimal or find_decimal(columns.values(), separator)
    # A quote counts as one only at the very start of a field.
    body = content[len("".join(lines[:skipped]).encode()) :].replace(
        f'{separator} "'.encode(), f'{separator}"'.encode()
    )
    parse = partial(_parse, _without_padding(body, separator), names, separator, decimal or ".", skipped)
    table = parse(as_text)
    if decimal == "," and not options.decimal:
        # Only the whole column, as written, tells 1,3 from the boxes 1 and 3.
        doubtful = [name for name in table.select_dtypes(float) if may_be_ticks(columns.get(name, ()))]
        doubtful = [name for name in doubtful if (table[name] % 1).any()]
        written = parse(set(doubtful), only=doubtful) if doubtful else {}
        table = table.assign(**{name: cells for name, cells in written.items() if are_ticks(cells.tolist())})
    return with_plain_numbers(table, decimal, as_text, stated=bool(options.decimal))


def _without_padding(body: bytes, separator: str) -> bytes:
    """Blank lines at the end are no rows, nor is the run of bare separators with which spreadsheets pad a table."""
    end = len(body.rstrip(b" \t\r\n\x1a" + separator.encode()))
    last, *after = body[end:].splitlines() or [b""]
    records = [line for line in after if separator.encode() in line]
    return b"\n".join([body[:end] + last, *(records if len(records) == 1 else []), b""]) if after else body


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    found = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=0.9).best()
    if found is None:
        raise InputError("it is no table, or its text is not UTF-8, UTF-16 or Windows-1252. Give --encoding.")
    return str(found).removeprefix("\ufeff").encode()


def _first_lines(content: bytes, above: int) -> list[str]:
    lines, size, rows, quotes = [], 0, 0, 0
    for line in io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""):
        lines.append(line)
        size, quotes = size + len(line), quotes + line.count('"')
        # A survey's questions can make hundreds of lines of one row.
        rows += quotes % 2 == 0 or size > _QUOTED_BYTES
        if rows >= above + (SAMPLE_ROWS if size < _SAMPLE_BYTES else 6):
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


def _parse(
    body: bytes, names: list[str], separator: str, decimal: str, above: int, text: set[str], only: Sequence[str] = ()
) -> pd.DataFrame:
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
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
                ignore_empty_lines=len(names) > 1,  # in a single column, an empty line is a missing value
            ),
            # Words such as NA are missing among numbers, and stay as they are in a column of text.
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(text, pa.string()),
                include_columns=only,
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
