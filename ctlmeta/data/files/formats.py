"""From a file of any format to its cells."""

import gzip
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
lazy from pyarrow import parquet

from ctlmeta.data.files import labelled
from ctlmeta.data.files.delimited import read_delimited
from ctlmeta.data.files.layout import TextColumns
from ctlmeta.data.files.value_labels import Codebook
from ctlmeta.data.files.workbooks import read_workbook
from ctlmeta.data.limits import LIMITS, check_limit, check_size
from ctlmeta.data.output.writing import PathLike
from ctlmeta.errors import listing, warn
from ctlmeta.options import ReadingOptions

Source = PathLike | io.BytesIO  # the latter holds what came from standard input

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BYTES = "bytes in a file"
_PART = 2**22
_STOPPED = "That is where unzipping stopped."


def rereadable(source: Source) -> Source:
    """Standard input gives its bytes only once."""
    return io.BytesIO(sys.stdin.buffer.read(LIMITS[_BYTES] + 1)) if str(source) == "-" else source


def source_name(source: Source) -> str:
    return "standard input" if isinstance(source, io.BytesIO) or str(source) == "-" else str(source)


def read_cells(
    source: Source, options: ReadingOptions, text: TextColumns, expected: Sequence[str], keep_missing: bool
) -> tuple[pd.DataFrame, Codebook]:
    """A row for each of the file's, blank or not, and what the file says about its columns."""
    source, path = rereadable(source), Path(source_name(source))
    if isinstance(source, io.BytesIO):
        content = _content(source)
    else:
        check_limit(_BYTES, path.stat().st_size)
        if path.suffix.lower() in labelled.READERS:
            return labelled.read_labelled(path, options.encoding, keep_missing)
        with path.open("rb") as file:
            content = _content(file if file.seekable() else io.BytesIO(file.read(LIMITS[_BYTES] + 1)))
    if content.startswith(_WORKBOOK_STARTS):
        table = read_workbook(content, options, text, expected)
    elif content.startswith(b"PAR1") and (content.endswith(b"PAR1") or path.suffix.lower() == ".parquet"):
        table = _read_parquet(content, text)
    else:
        table = read_delimited(content, options, text)
    return table, Codebook({}, [])


def _content(file: BinaryIO) -> bytes:
    check_limit(_BYTES, size := file.seek(0, io.SEEK_END))
    file.seek(0)
    zipped = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return _unzipped(file, size) if zipped else file.read()


def _unzipped(file: BinaryIO, size: int) -> bytes:
    """A file that is on course to be huge is measured first, with none of it kept."""
    parts: list[bytes] = []
    total = position = lines = 0
    with gzip.open(file) as unzipped:
        is_text = not unzipped.peek(4).startswith((*_WORKBOOK_STARTS, b"PAR1"))
        while part := unzipped.read(_PART):
            check_limit(_BYTES, total := total + len(part), _STOPPED)
            packed, position = max(file.tell() - position, 1), file.tell()
            expected = total + (size - position) * len(part) / packed
            if is_text and expected <= LIMITS[_BYTES]:
                check_limit("rows", (lines := lines + part.count(b"\n")) - 1, _STOPPED)
            if expected <= LIMITS[_BYTES] / 4:
                parts.append(part)
        if sum(map(len, parts)) == total:
            return b"".join(parts)
        parts.clear()
        unzipped.seek(0)
        return unzipped.read()


def _read_parquet(content: bytes, text: TextColumns) -> pd.DataFrame:
    file = parquet.ParquetFile(pa.BufferReader(content))
    check_size(file.metadata.num_rows, file.metadata.num_columns)
    nested = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]
    if nested:
        warn(f"Left out, as their cells hold lists or records: {listing(nested)}.")
    cells = file.read().drop_columns(nested)
    # Python's own dates end with the year 9999, which a slip of the finger passes.
    table = cells.to_pandas(date_as_object=False)
    table.attrs = {}
    for name in text(cells.column_names):
        # A gap turns whole numbers into floats, which lose the last digits of a long id.
        if cells.column_names.count(name) == 1 and pa.types.is_integer(cells[name].type) and cells[name].null_count:
            table[name] = pd.Series(cells[name].to_pylist(), table.index, object)
    return table.reset_index(drop=not any(table.index.names) and table.index.dtype.kind == "i")
