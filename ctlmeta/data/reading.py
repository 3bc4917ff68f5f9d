"""Reading tables from files."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ctlmeta.data import labelled
from ctlmeta.data.delimited import read_delimited
from ctlmeta.data.layout import refuse_totals, without_blanks
from ctlmeta.data.limits import LIMITS, check_limit, check_size
from ctlmeta.data.missing import blank_codes
from ctlmeta.data.reshaping import join, widen
from ctlmeta.data.roles import SHAPING, as_list, as_table, find_column, find_columns, matching
from ctlmeta.data.values import label_key, row_name, tidy
from ctlmeta.data.workbooks import read_workbook
from ctlmeta.data.writing import PathLike
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.options import Column, Columns, Missing, ReadingOptions

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})")


@dataclass(frozen=True)
class _Request:
    options: ReadingOptions
    ids: list[Column]
    labels: list[Column]
    expected: Sequence[str]
    missing: Missing
    like: Mapping[str, Any]
    joined: bool = False

    def id_columns(self, names: list[str]) -> list[str]:
        """A joined file in which no column has the id's name starts with its row labels."""
        return matching(self.ids, names) or (names[:1] if self.joined else [])

    def text_columns(self, names: list[str]) -> list[str]:
        return self.id_columns(names) + matching(self.labels, names)


def read_table(
    source: PathLike | pd.DataFrame,
    text: Columns = None,
    *,
    id: Column | None = None,
    categorical: Columns = None,
    missing: Missing = None,
    expected: Sequence[str] = (),
    like: Mapping[str, Any] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SPSS, Stata or SAS file. "-" is standard input.

    Parameters
    ----------
    source
        A path, or a DataFrame to reshape and join.
    text, id
        Columns that stay as written, with their leading zeros. Long tables and joins go by `id`.
    categorical
        Columns that become numbers only where that changes no spelling.
    missing
        Codes to blank: a list, or a dict of lists by column.
    expected
        Names of columns by which to tell the sheet that holds the data.
    like
        A model's `origin_.shaping`, to treat visits and value labels as its training table's were.
    **options
        See `ctlmeta.options.ReadingOptions`.
    """
    reading, like = ReadingOptions(**options), like or {}
    request = _Request(reading, [*as_list(text), *as_list(id)], as_list(categorical), expected, missing, like)
    table, shaping = (as_table(source), {}) if isinstance(source, pd.DataFrame) else _read(source, request)
    table = blank_codes(table, missing, request.ids)
    visit = reading.visit or next(iter(matching(like.get("visit"), list(table))), None)
    row_id = next(iter(matching(id, list(table))), None)
    if visit or reading.join:
        if id is None:
            raise InputError("A long table or a joined file needs the column that names people. Give --id.")
        row_id = find_column(id, table, "id")
    if row_id and (visit or reading.join or not isinstance(source, pd.DataFrame)):
        _require_ids(table[row_id])
    if visit and row_id:
        table, spread = widen(table, row_id, str(find_column(visit, table, "visit")), like.get("spread", ()))
        shaping |= {"visit": visit, "spread": spread}
    for path in as_list(reading.join):
        # Its layout is its own: the options describe the first file.
        own = ReadingOptions(codes=reading.codes)
        other, found = _read(
            path, replace(request, options=own, ids=[str(row_id)], expected=[str(row_id)], joined=True)
        )
        table = join(table, str(row_id), other, str(path))
        shaping["joined"] = [*shaping.get("joined", ()), Path(path).name]
        if "labelled" in found:
            shaping["labelled"] = shaping.get("labelled", []) + found["labelled"]
    if shaping:
        table = blank_codes(table, missing, request.ids)
        table.attrs = {SHAPING: shaping}
    return table


def _read(path: PathLike, request: _Request) -> tuple[pd.DataFrame, dict[str, Any]]:
    try:
        table, labels = _parse(Path(path), request)
        table = as_table(without_blanks(table.rename(columns=lambda name: tidy(str(name)))))
        refuse_totals(table)
    except (OSError, EOFError, ValueError, LookupError, csv.Error, zlib.error, pa.ArrowException) as error:
        name = "standard input" if str(path) == "-" else path
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
    names, shaping = list(table), {}
    ids = request.id_columns(names)
    if labels:
        table = blank_codes(table, request.missing, ids)
        codes = (
            matching(request.options.codes, names)
            if request.joined
            else find_columns(request.options.codes, table, "codes")
        )
        chosen = request.like.get("labelled", labelled.fully_labelled(table, labels))
        shaping["labelled"] = [name for name in matching(chosen, names) if name not in {*codes, *ids}]
        table = labelled.with_labels(table, labels, shaping["labelled"])
    for name in ids:
        table[name] = _as_written(table[name])
    for name in matching(request.labels, names):
        if name not in ids and table[name].dtype.kind == "O" and not isinstance(table[name].dtype, pd.CategoricalDtype):
            table[name] = _whole_numbers(table[name])
    return table, shaping


def _parse(path: Path, request: _Request) -> tuple[pd.DataFrame, labelled.ValueLabels]:
    options, text = request.options, request.text_columns
    if str(path) != "-":
        check_limit("bytes in a file", path.stat().st_size)
    if path.suffix.lower() in labelled.READERS:
        return labelled.read_labelled(path, options.encoding)
    content = sys.stdin.buffer.read(LIMITS["bytes in a file"] + 1) if str(path) == "-" else path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = _unzipped(content)
    check_limit("bytes in a file", len(content))
    if content.startswith(_WORKBOOK_STARTS):
        return read_workbook(content, options, text, request.expected), {}
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or path.suffix.lower() == ".parquet"):
        return _read_parquet(content), {}
    return read_delimited(content, options, text), {}


def _unzipped(content: bytes) -> bytes:
    parts: list[bytes] = []
    with gzip.open(io.BytesIO(content)) as file:
        while part := file.read(2**24):
            parts.append(part)
            check_limit("bytes in a file", sum(map(len, parts)))
    return b"".join(parts)


def _read_parquet(content: bytes) -> pd.DataFrame:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(content))
    check_size(file.metadata.num_rows, file.metadata.num_columns)
    nested = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]
    if nested:
        warn(f"Left out, as their cells hold lists or records: {listing(nested)}.")
    table = file.read().drop_columns(nested).to_pandas()
    table.attrs = {}
    return table.reset_index(drop=not any(table.index.names) and table.index.dtype.kind == "i")


def _as_written(column: pd.Series) -> pd.Series:
    """Formats that keep every number as a float would make 7.0 of the id 7."""
    if not pd.api.types.is_string_dtype(column):
        column = column.astype(object).map(label_key, na_action="ignore").astype(object)
    text = column.str.strip() if column.notna().any() else column
    return text.mask(text.eq("").fillna(False))


def _whole_numbers(column: pd.Series) -> pd.Series:
    """Categories 1, 2 and 10 are numbers, as in any other format; 01 and 1.10 stay text."""
    keys = {value: label_key(value) for value in column.dropna().unique()}
    if not all(_WHOLE.fullmatch(key) for key in keys.values() if key):
        return column
    return column.map({value: int(key) for value, key in keys.items() if key})


def _require_ids(ids: pd.Series) -> None:
    if ids.isna().any():
        raise InputError(
            f"'{ids.name}' is empty in {row_name(ids, int(ids.isna().argmax()))}. "
            "Give the row an id, or remove it if it holds units, totals or a note."
        )
