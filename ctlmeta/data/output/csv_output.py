"""Tables as CSV in which no text can become a spreadsheet formula."""

import csv
import io
import re

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ctlmeta.data.output.writing import PathLike, write_bytes


def csv_text(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    columns = [_printable(column) for _, column in table.items()]
    # Arrow prints numbers ten times faster than pandas, but quotes either all text or none.
    quoted = any(re.search(r'[",\n]', "".join(each.dropna())) for each in columns if each.dtype.kind not in "iuf")
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    header, body = io.StringIO(), io.BytesIO()
    csv.writer(header, lineterminator="\n").writerow(map(_inert, table.columns))
    pyarrow.csv.write_csv(pa.table({str(n): pa.array(each) for n, each in enumerate(columns)}), body, options)
    return header.getvalue() + body.getvalue().decode()


def csv_bytes(table: pd.DataFrame) -> bytes:
    text = csv_text(table)
    # Excel reads other letters than ASCII correctly only after a byte-order mark.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def write_csv(path: PathLike, table: pd.DataFrame) -> None:
    write_bytes(path, csv_bytes(table))


def _printable(column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "iuf":
        return column.astype(str).astype(object).where(column.notna()).map(_inert, na_action="ignore").astype(object)
    # Arrow would print a long record number with an exponent.
    values = column.to_numpy(float, na_value=0)
    whole = column.dtype.kind == "f" and 1e9 < abs(values).max(initial=0) < 2**53 and not (values % 1).any()
    return column.astype("Int64") if whole else column


def _inert(value: object) -> str:
    if not isinstance(value, str) or re.fullmatch(r"[-+][\d.,]*\d([eE][-+]?\d+)?|[-+]+", value):
        return str(value)
    # The writer would not quote a bare carriage return, and the text after it would start a row.
    text = re.sub("\r\n?", "\n", value)
    return f"'{text}" if re.match(r"\s*[-=+@]|\t", text) else text
