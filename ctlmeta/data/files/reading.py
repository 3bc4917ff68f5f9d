"""Reading tables from files."""

import csv
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from ctlmeta.data.columns.missing import blank_codes
from ctlmeta.data.columns.roles import (
    SHAPING,
    VALUE_LABELS,
    as_list,
    as_pandas,
    as_table,
    find_column,
    find_columns,
    is_unnamed,
    matching,
    refuse_shared_names,
)
from ctlmeta.data.columns.values import label_key, present, row_name, tidy
from ctlmeta.data.files import value_labels
from ctlmeta.data.files.formats import Source, read_cells, source_name
from ctlmeta.data.files.layout import refuse_totals, without_blanks
from ctlmeta.data.files.value_labels import Codebook, ValueLabels
from ctlmeta.data.shaping.joining import join
from ctlmeta.data.shaping.repeats import Repeats, filled_in, find_repeats, fold, is_split
from ctlmeta.data.shaping.reshaping import widen
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.options import Column, Columns, Missing, ReadingOptions

_UNREADABLE = (OSError, EOFError, ValueError, LookupError, OverflowError, csv.Error, zlib.error, pa.ArrowException)
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})")


class _Read(NamedTuple):
    table: pd.DataFrame
    shaping: dict[str, Any]
    labels: ValueLabels

    def spread(self, table: pd.DataFrame, sources: Mapping[str, str], **shaping: Any) -> _Read:
        """With a table in which some columns have become several."""
        labels = {name: self.labels[source] for name, source in sources.items() if source in self.labels}
        spread = list(dict.fromkeys([*self.shaping.get("spread", ()), *sources.values()]))
        return _Read(table, self.shaping | shaping | {"spread": spread}, self.labels | labels)


@dataclass(frozen=True)
class _Request:
    options: ReadingOptions
    ids: list[Column]
    labels: list[Column]
    expected: Sequence[str]
    missing: Missing
    like: Mapping[str, Any] | None
    every_row: bool
    verbatim: Sequence[str]
    numeric: Columns
    joined: bool = False

    def id_columns(self, names: list[str]) -> list[str]:
        """A joined file in which no column has the id's name starts with its row labels."""
        return matching(self.ids, names) or (names[:1] if self.joined else [])

    def text_columns(self, names: list[str]) -> list[str]:
        return self.id_columns(names) + matching([*self.labels, *self.verbatim], names)

    def remembered(self, key: str, default: Any = ()) -> Any:
        return (self.like or {}).get(key, default)

    def blanked(self, table: pd.DataFrame, labels: ValueLabels) -> pd.DataFrame:
        """Without the missing codes."""
        never = [*self.id_columns(list(table)), *matching(self.verbatim, list(table))]
        return blank_codes(value_labels.blank_labelled(table, labels, self.missing, never), self.missing, never)


def read_table(
    source: Source | pd.DataFrame,
    text: Columns = None,
    *,
    id: Column | None = None,
    categorical: Columns = None,
    numeric: Columns = None,
    missing: Missing = None,
    expected: Sequence[str] = (),
    like: Mapping[str, Any] | None = None,
    every_row: bool = False,
    verbatim: Sequence[str] = (),
    **options: Any,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SPSS, Stata or SAS file. "-" is standard input.

    Parameters
    ----------
    source
        A path, or a pandas, Polars or Arrow table to reshape and join.
    text, id
        Columns that stay as written, with their leading zeros. Long tables and joins go by `id`.
    categorical
        Columns that become numbers only where that changes no spelling.
    numeric
        Columns that stay numbers in spite of value labels. Unlike those in `codes`, they may be absent.
    missing
        Codes to blank: a list, or a dict of lists by column.
    expected
        Names of columns by which to tell the sheet that holds the data.
    like
        A model's `origin_.shaping`, to treat visits and value labels as its training table's were.
    every_row
        Keep rows that hold nothing, so that results line up with a file that has no id.
    verbatim
        Columns to leave as the file has them, with their spaces and missing codes.
    **options
        See `ctlmeta.options.ReadingOptions`.
    """
    reading, ids = ReadingOptions(**options), [*as_list(text), *as_list(id)]
    request = _Request(reading, ids, as_list(categorical), expected, missing, like, every_row, verbatim, numeric)
    given = as_pandas(source)
    if isinstance(given, pd.DataFrame):
        read = _Read(as_table(given), {}, given.attrs.get(VALUE_LABELS, {}))
    else:
        read = _read(given, request, id)
    read = read._replace(table=request.blanked(read.table, read.labels))
    visit = reading.visit or next(iter(matching(request.remembered("visit", None), list(read.table))), None)
    row_id = _row_id(read.table, id, needed=bool(visit or reading.join), from_file=not isinstance(given, pd.DataFrame))
    read = _reshaped(read, request, row_id, visit)
    for path in as_list(reading.join):
        read = _joined(read, request, str(row_id), path)
    return _with_attrs(read, request)


def _row_id(table: pd.DataFrame, id: Column | None, needed: bool, from_file: bool) -> str | None:
    if needed and id is None:
        raise InputError("A long table or a joined file needs the column that names people. Give --id.")
    row_id = find_column(id, table, "id") if needed else next(iter(matching(id, list(table))), None)
    if row_id and (needed or from_file):
        refuse_shared_names([row_id])
        _require_ids(table[row_id])
    return row_id


def _reshaped(read: _Read, request: _Request, row_id: str | None, visit: str | None) -> _Read:
    """With the rows of one person's repeating forms and visits brought together."""
    column, repeats = find_column(visit, read.table, "visit"), find_repeats(read.table)
    if repeats and _needs_folding(read.table, request, repeats, column):
        read = _folded(read, request, repeats, row_id, column)
        if column in (repeats.instrument, repeats.instance):
            if repeats.event and not read.table[row_id].is_unique:
                raise InputError(f"'{column}' starts again in each event. Give --visit {repeats.event[0]}.")
            return read.spread(read.table, {}, visit=visit)
    if not (column and row_id):
        return read
    table, sources = widen(read.table, row_id, column, request.remembered("spread"))
    return read.spread(table, sources, visit=visit)


def _needs_folding(table: pd.DataFrame, request: _Request, repeats: Repeats, visit: str | None) -> bool:
    if visit == repeats.instrument and present(table[visit]).notna().all():
        return False
    if request.remembered("instances", None) is not None or is_split(table, repeats):
        return True
    return visit in repeats.event and table[repeats.instance].nunique() > 1


def _folded(read: _Read, request: _Request, repeats: Repeats, row_id: str | None, visit: str | None) -> _Read:
    """A study of a repeating field keeps a row for each instance. Any other gets a column for each."""
    # REDCap exports the record's id first.
    record = row_id or next(name for name in read.table if not is_unnamed(name))
    table, sources = fold(
        read.table, record, repeats, request.remembered("repeated"), request.remembered("instances", 0)
    )
    repeated = list(dict.fromkeys(sources.values()))
    undecided = not visit and request.remembered("instances", None) is None
    if undecided and (studied := matching(request.expected, repeated)):
        if row_id is None:
            raise InputError(f"{listing(studied)} is on a repeating form, so people have several rows. Give --id.")
        return read._replace(table=filled_in(read.table, record, repeats))
    instances = max((int(name.rpartition("_")[2]) for name in sources), default=0)
    return read.spread(table, sources, repeated=repeated, instances=instances)


def _joined(read: _Read, request: _Request, row_id: str, path: Any) -> _Read:
    # Its layout is its own: the options describe the first file.
    own = ReadingOptions(codes=request.options.codes, hidden_rows=request.options.hidden_rows)
    other = _read(path, replace(request, options=own, ids=[row_id], expected=[row_id], joined=True, every_row=False))
    shaping = read.shaping | {"joined": [*read.shaping.get("joined", ()), Path(path).name]}
    if "labelled" in other.shaping:
        shaping["labelled"] = shaping.get("labelled", []) + other.shaping["labelled"]
    return _Read(join(read.table, row_id, other.table, str(path)), shaping, other.labels | read.labels)


def _with_attrs(read: _Read, request: _Request) -> pd.DataFrame:
    if not read.shaping:
        return read.table
    # Codes may be declared under the names that visits and joins have given.
    table = request.blanked(read.table, read.labels)
    labels = value_labels.occurring(table, read.labels)
    table.attrs = {SHAPING: read.shaping} | ({VALUE_LABELS: labels} if labels else {})
    return table


def _read(source: Source, request: _Request, id: Column | None = None) -> _Read:
    try:
        table, codebook = read_cells(
            source, request.options, request.text_columns, request.expected, keep_missing=bool(request.verbatim)
        )
        table = as_table(table.rename(columns=lambda name: tidy(str(name))))
        copied = matching(request.verbatim, list(table))
        # Where rows have ids, a blank one is no one's.
        keep_rows = request.every_row and not matching(id, list(table))
        table = as_table(without_blanks(table, keep_rows, ignored=copied))
        refuse_totals(table)
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {source_name(source)}: {getattr(error, 'strerror', None) or error}") from None
    read = _with_categories(table, codebook, request)
    return read._replace(table=_with_text(read.table, request))


def _with_categories(table: pd.DataFrame, codebook: Codebook, request: _Request) -> _Read:
    if not any(codebook):
        return _Read(table, {}, {})
    table, names, codes = request.blanked(table, codebook.labels), list(table), request.options.codes
    numbers = matching(codes, names) if request.joined else find_columns(codes, table, "codes")
    barred = {*numbers, *matching(request.numeric, names), *request.id_columns(names)}
    chosen = matching(request.remembered("labelled", value_labels.fully_labelled(table, codebook.labels)), names)
    # New rows for a model are what its training rows were, whatever their level in this file.
    marked = value_labels.nominal_codes(table, codebook) if request.like is None else []
    if nominal := [name for name in marked if name not in {*chosen, *barred}]:
        warn(f"Read as categories, as the file calls them nominal: {listing(nominal)}. --codes keeps them numbers.")
    chosen = [name for name in [*chosen, *nominal] if name not in barred]
    shaping = {"labelled": chosen} if chosen or codebook.labels else {}
    return _Read(value_labels.with_labels(table, codebook.labels, chosen), shaping, codebook.labels)


def _with_text(table: pd.DataFrame, request: _Request) -> pd.DataFrame:
    names = list(table)
    copied, ids = matching(request.verbatim, names), request.id_columns(names)
    for name in dict.fromkeys(request.text_columns(names)):
        if name in copied:
            table[name] = _as_copied(table[name])
        elif name in ids:
            table[name] = _as_written(table[name])
        elif table[name].dtype.kind == "O" and not isinstance(table[name].dtype, pd.CategoricalDtype):
            table[name] = _whole_numbers(table[name])
    return table


def _as_copied(column: pd.Series) -> pd.Series:
    """Each cell as its owner sees it: 7 and not 7.0, and a date without a midnight."""
    if column.dtype.kind in "Mm" or column.dtype == "float32":
        return column.astype(str).mask(column.isna())
    cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in column.astype(object)]
    copy = pd.Series(cells, column.index, object)
    return copy.mask(copy.isin([""]))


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
