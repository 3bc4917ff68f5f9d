"""Finding the columns that roles name."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from fnmatch import translate
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from ctlmeta.data.limits import check_limit
from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.options import Column, Columns


def as_table(data: Any) -> pd.DataFrame:
    """A DataFrame with unique text names. The columns of an array are named x0, x1, …"""
    if not isinstance(data, pd.DataFrame):
        values = check_array(data, dtype=None, ensure_all_finite=False, input_name="X")
        data = pd.DataFrame(values, columns=range(values.shape[1]), copy=False)
    for what, count in {"rows": len(data), "columns": data.shape[1], "cells": data.size}.items():
        check_limit(what, count)
    if not len(data):
        raise InputError("The table has no rows.")
    names = [f"x{name}" if isinstance(name, Integral) else str(name) for name in data.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Give each its own name.")
    return data if names == list(data.columns) else data.set_axis(names, axis=1)


def loose(name: object) -> str:
    """A name or label without differences of spacing and letter case."""
    return " ".join(str(name).split()).casefold()


def find_columns(wanted: Columns, table: pd.DataFrame, role: str, never: Collection[str] = ()) -> list[str]:
    """The columns that names, globs and positions stand for. Globs pass over the columns in `never`."""
    if wanted is None:
        return []
    names = list(table.columns)
    known, found = set(names), []
    for item in [wanted] if isinstance(wanted, str | Integral) else wanted:  # type: ignore[union-attr]
        if isinstance(item, Integral):
            if not -len(names) <= int(item) < len(names):
                raise InputError(f"{role} names position {item}, but the table has {len(names)} columns.")
            found.append(names[int(item)])
        else:
            found += [str(item)] if item in known else _matches(str(item), names, role, never)
    return list(dict.fromkeys(found))


def find_column(wanted: Column | None, table: pd.DataFrame, role: str) -> str | None:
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
        hint = suggestion(absent[0], known.difference(names))
        raise InputError(f"{needed_by} needs {listing(absent)}, which the table does not have.{hint}")
    return table[[found[0] for found in sources.values()]].set_axis(names, axis=1)


def refuse_overlap(first: Iterable[str | None], second: Collection[str], message: str) -> None:
    """`message` has a {} for the columns that have both roles."""
    others = set(second)
    if both := [name for name in first if name in others]:
        raise InputError(message.format(listing(both)))


def refuse_row_labels(table: pd.DataFrame, inputs: Iterable[str]) -> None:
    """An id that was not declared as one still must not predict."""
    for name in inputs:
        named_like_id = re.search(r"(?i:(^|[^a-z])id$)|[a-z]I[Dd]$|^(?i:(subj|pat|rec|usubj)\w*id)$", name)
        if named_like_id and len(table) >= 10 and table[name].is_unique:
            values = pd.to_numeric(table[name], errors="coerce")
            if np.all(values.isna() | (values % 1 == 0)):
                raise InputError(f"'{name}' looks like an id: every row has its own. Name it as the id.")


def _spellings(names: Iterable[str]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(loose(name), []).append(name)
    return spellings


def _matches(item: str, names: list[str], role: str, never: Collection[str]) -> list[str]:
    alike = _spellings(names).get(loose(item), [])
    if len(alike) > 1:
        raise InputError(f"'{item}' in {role} could be any of {listing(alike)}. Spell it exactly.")
    for flags in (0, re.IGNORECASE):
        pattern = re.compile(translate(item.strip()), flags)
        alike = alike or [name for name in names if pattern.match(name) and name not in never]
    if not alike:
        raise InputError(f"The table has no column '{item}', named in {role}.{suggestion(item, names)}")
    return alike
