"""Finding the columns that roles name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import translate
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
lazy from sklearn.utils import check_array

from ctlmeta.data.limits import check_size
from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.options import Column, Columns

# The key in `DataFrame.attrs` for what reading made of a file. A model keeps it, to read new rows alike.
SHAPING = "ctlmeta_shaping"
# The key for the labels that a file gave to its columns' numbers, as {column: {number: label}}. No model keeps it.
VALUE_LABELS = "ctlmeta_value_labels"

_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|\.\.\.\d+")  # as pandas and R call a column without a name
_SHARED = re.compile(r" \(\d+ of \d+ so named\)")
_ID_SAMPLE = 2000  # rows that show what sort of values an id has
_PERSON = re.compile(
    r"(u?subj(ect)?|pat(ient)?|pt|participant|person|rec(ord)?)[ _.]?(id|no\.?|nr\.?|num|number|#)"
    r"|p?[ _.]?id|subject|patient|participant|mrn|seqn",
    re.I,
)
_ROW_LABEL = re.compile(r"(?i:(^|[^a-z])id$|^id[^a-z]|^(index|row[ _.]?(names?|number)?|no\.?|nr\.?|#)$)|[a-z]I[Dd]$")
_ROW_NUMBER = re.compile(r"X(\.?\d+)?|V1|(?i:index|level_0|__index_level_0__|obs|rn|row[ _.]?(names?|number|id)?|#)")


def as_pandas(data: Any) -> Any:
    """Polars and Arrow data, and NumPy records, with their names. Anything else is left as it is."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    return data.to_pandas() if hasattr(type(data), "to_pandas") else data


def as_table(data: Any) -> pd.DataFrame:
    """A DataFrame with unique text names. The columns of an array are named x0, x1, …"""
    data = as_pandas(data)
    if not isinstance(data, pd.DataFrame):
        values = check_array(data, dtype=None, ensure_all_finite=False, input_name="X")
        data = pd.DataFrame(values, columns=range(values.shape[1]), copy=False)
    check_size(*data.shape)
    if not len(data):
        raise InputError("The table has no rows.")
    names = told_apart([f"x{name}" if isinstance(name, Integral) else str(name) for name in data.columns])
    return data if names == list(data.columns) else data.set_axis(names, axis=1)


def told_apart(names: list[str]) -> list[str]:
    """Columns may share a name as long as no role uses them. Each gets a mark, by which roles refuse it."""
    if len(set(names)) == len(names) and not _SHARED.search("".join(names)):
        return names
    counts, seen, marked = Counter(map(unmarked, names)), Counter[str](), []
    for name in names:
        seen[own := unmarked(name)] += 1
        marked.append(f"{own} ({seen[own]} of {counts[own]} so named)" if counts[own] > 1 else name)
    return marked


def unmarked(name: str) -> str:
    """A column's name as its file has it."""
    return _SHARED.sub("", name) if " so named)" in name else name


def refuse_shared_names(names: Iterable[str]) -> None:
    if shared := dict.fromkeys(unmarked(name) for name in names if unmarked(name) != name):
        raise InputError(
            f"More than one column is named {listing(shared)}. Give each its own name, or leave them out of the roles."
        )


def loose(name: object) -> str:
    """A name or label without differences of spacing, letter case and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def find_columns(wanted: Columns, table: Iterable[Any], role: str, never: Collection[str] = ()) -> list[str]:
    """The columns that names, globs and positions stand for, in a table or a list of its names.

    Globs pass over unnamed columns and those in `never`. Their matches are sorted, so that the order of a
    file's columns cannot change a fit.
    """
    if not (items := as_list(wanted)):
        return []
    names = list(dict.fromkeys(table))
    known, found = set(names), []
    for item in rejoined(items, names):
        if isinstance(item, Integral):
            if not -len(names) <= int(item) < len(names):
                raise InputError(f"{role} names position {item}, but the table has {len(names)} columns.")
            found.append(names[int(item)])
        else:
            found += [str(item)] if item in known else _matches(str(item), names, role, never)
    refuse_shared_names(map(str, found))
    return list(dict.fromkeys(found))


def matching(wanted: Columns, names: Sequence[str]) -> list[str]:
    """Like `find_columns`, for a setting that may also name columns which this table lacks."""
    items = rejoined(as_list(wanted), names)
    positions = {int(item) % max(len(names), 1) for item in items if isinstance(item, Integral)}
    spelt = {loose(item) for item in items if not isinstance(item, Integral)}
    globs = re.compile("|".join(translate(item) for item in spelt if re.search(r"[*?[]", item)) or "(?!)")
    keys = enumerate(loose(unmarked(str(name))) for name in names) if items else ()
    return [names[index] for index, key in keys if index in positions or key in spelt or globs.match(key)]


def spelt_in(table: pd.DataFrame, names: Iterable[Any]) -> list[str]:
    """Those of the names that the table has, as it spells them."""
    names = [name for name in names if name is not None]
    if all(name in table for name in names):
        return list(names)
    spellings = _spellings(table.columns)
    return [name if name in table else spellings[loose(name)][0] for name in names if loose(name) in spellings]


def as_list(given: Any) -> list[Any]:
    """One item, several or None, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def find_column(wanted: Column | None, table: Iterable[Any], role: str) -> str | None:
    found = find_columns(wanted, table, role)
    if len(found) > 1:
        raise InputError(f"{role} takes one column, but '{wanted}' matches {listing(found)}.")
    return found[0] if found else None


def select(table: pd.DataFrame, names: Iterable[str], needed_by: str = "The model") -> pd.DataFrame:
    """The columns that a fitted model needs, under its own names for them."""
    names, known = list(names), set(table.columns)
    if known.issuperset(names):
        return table[names]
    spellings = _spellings(known.difference(names))
    sources = {name: [name] if name in known else spellings.get(loose(name), []) for name in names}
    if absent := [name for name, found in sources.items() if len(found) != 1]:
        refuse_shared_names(matching(absent, list(table)))
        hint = suggestion(absent[0], known.difference(names))
        raise InputError(f"{needed_by} needs {listing(absent)}, which the table does not have.{hint}")
    return table[[found[0] for found in sources.values()]].set_axis(names, axis=1)


def refuse_overlap(first: Iterable[str | None], second: Collection[str], message: str) -> None:
    """`message` has a {} for the columns that have both roles."""
    others = set(second)
    if both := [name for name in first if name in others]:
        raise InputError(message.format(listing(both)))


def refuse_leak(targets: Iterable[str], inputs: Collection[str]) -> None:
    refuse_overlap(targets, inputs, "{} is a target and also an input, which would leak it. Remove it from the inputs.")


def refuse_row_labels(table: pd.DataFrame, inputs: Iterable[str]) -> None:
    """An id that was not declared as one still must not predict."""
    refuse_shared_names(inputs := list(inputs))
    for name in inputs:
        if is_unnamed(name):
            raise InputError(f"'{name}' has no name, like a saved row number. Name it as the id, or leave it out.")
        if looks_like_id(table, name):
            raise InputError(f"'{name}' looks like an id. Name it as the id or the subject, or leave it out.")


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def is_row_number_name(name: str) -> bool:
    """Whether programs save their row numbers under this name."""
    return is_unnamed(name) or bool(_ROW_NUMBER.fullmatch(name))


def is_id_name(name: str) -> bool:
    return bool(_PERSON.fullmatch(name) or _ROW_LABEL.search(name)) and not is_row_number_name(name)


def names_people(table: pd.DataFrame, name: str) -> bool:
    return bool(_PERSON.fullmatch(name)) and looks_like_id(table, name)


def looks_like_id(table: pd.DataFrame, name: str) -> bool:
    """By its name and its values. A person's id may repeat; any other must differ in every row."""
    person = _PERSON.fullmatch(name)
    if name not in table or not (person or _ROW_LABEL.search(name) or name == "X"):
        return False
    column = table[name].dropna()
    values = pd.to_numeric(column.iloc[:_ID_SAMPLE].astype(str), errors="coerce")
    if name == "X":  # what R calls its own row numbers when it reads them back
        return len(values) >= 10 and np.array_equal(values, np.arange(1, len(values) + 1))
    return column.nunique() >= 10 and bool(person or column.is_unique) and not (values % 1 > 0).any()


def rejoined(items: list[Any], names: Sequence[str]) -> list[Any]:
    """A list typed with commas has split any name that holds one."""
    for name in (name for name in names if "," in name) if len(items) > 1 else ():
        parts, typed = [loose(part) for part in name.split(",")], [isinstance(i, str) and loose(i) for i in items]
        at = next((n for n in range(len(items)) if typed[n : n + len(parts)] == parts), None)
        if at is not None and not set(parts) <= set(map(loose, names)):
            items = [*items[:at], name, *items[at + len(parts) :]]
    return items


def _spellings(names: Iterable[str]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(loose(name), []).append(name)
    return spellings


def _matches(item: str, names: list[str], role: str, never: Collection[str]) -> list[str]:
    alike = _spellings(names).get(loose(item), [])
    if len(alike) > 1:
        raise InputError(f"'{item}' in {role} could be any of {listing(alike)}. Spell it exactly.")
    if not alike:
        barred = set(map(loose, never))
        alike = [name for name in matching(item, names) if loose(name) not in barred and not is_unnamed(name)]
    if not alike:
        raise InputError(f"The table has no column '{item}', named in {role}.{suggestion(item, names)}")
    return sorted(alike, key=_natural)


def _natural(name: str) -> list[str | int]:
    """Puts gene_2 before gene_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", loose(name)))]
