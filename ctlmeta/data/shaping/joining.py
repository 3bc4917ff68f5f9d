"""Adding the columns of a further file to the people of a table."""

import re
from collections.abc import Iterable
from itertools import takewhile

import numpy as np
import pandas as pd

from ctlmeta.data.columns.roles import (
    as_table,
    is_id_name,
    is_row_number_name,
    is_unnamed,
    looks_like_id,
    loose,
    matching,
    refuse_shared_names,
    unmarked,
)
from ctlmeta.data.columns.values import label_key
from ctlmeta.data.limits import check_size
from ctlmeta.errors import InputError, listing, warn

_PLAIN_NUMBER = re.compile(r"0|[1-9]\d{0,8}")
_NEAR_AN_EDGE = 20  # columns at each end of a wide file, among which ids under any name are sought


def join(table: pd.DataFrame, row_id: str, other: pd.DataFrame, name: str) -> pd.DataFrame:
    """`table` with the columns of `other`, whose ids run down a column or along its header."""
    ids = table[row_id]
    found, keys, added = _people_in(_ids_first(other, ids, name), ids, name)
    if len(repeated := keys[keys.map(label_key).duplicated() & keys.notna()]):
        raise InputError(f"{name} has the id {listing(repeated.unique())} more than once. Keep one of each.")
    own = set(map(loose, table.columns))
    if shared := [column for column in added if loose(column) in own and column == unmarked(column)]:
        raise InputError(f"Both the table and {name} have {listing(shared)}. Rename or remove one.")
    if (found < 0).any():
        warn(f"{name} has nothing for {listing(ids[found < 0].unique())}, so its columns are missing there.")
    check_size(len(table), table.shape[1] + added.shape[1])
    return as_table(pd.concat([table, added.reset_index(drop=True).reindex(found).set_axis(table.index)], axis=1))


def _people_in(other: pd.DataFrame, ids: pd.Series, name: str) -> tuple[np.ndarray, pd.Series, pd.DataFrame]:
    """Each id's position in the file, the file's own ids, and its columns with a row for each person."""
    key = (matching([str(ids.name)], list(other)) or [other.columns[0]])[0]
    refuse_shared_names([key])
    header = other.columns[1:].map(unmarked)
    down, across = _positions(ids, other[key]), _positions(ids, header)
    if (
        (down >= 0).any()
        and (across >= 0).any()
        and (loose(key) != loose(ids.name) or (across >= 0).sum() > (down >= 0).sum())
    ):
        raise InputError(
            f"Both the header and the first column of {name} hold ids. Rename the ones that are not people."
        )
    if (down >= 0).any():
        return down, other[key], other.drop(columns=key)
    if not (across >= 0).any():
        raise InputError(
            f"{name} has none of the ids in '{ids.name}', such as {listing(ids[:2])}: "
            f"its '{key}' has {listing(other[key][:2])} and its header {listing(header[:2])}."
        )
    # Columns that describe the features are no one's, and would turn every number into an object.
    used = np.unique(across[across >= 0])
    added = other.iloc[:, 1 + used].T.set_axis(list(map(label_key, other.iloc[:, 0])), axis=1).infer_objects()
    return np.where(across < 0, -1, np.searchsorted(used, across)), header.to_series(), added


def _ids_first(other: pd.DataFrame, ids: pd.Series, name: str) -> pd.DataFrame:
    """The file without saved row numbers, which match ids from 1 to n perfectly and wrongly."""
    numbered = list(takewhile(lambda column: _are_row_numbers(other[column]), other.columns[:-1]))
    if named := matching([str(ids.name)], list(other)):
        saved = [each for each in numbered if is_unnamed(each) or _counts_rows(other[each])]
        return other.drop(columns=[each for each in saved if is_row_number_name(each) and each not in named])
    if not numbered:
        return other
    first, rest = other[numbered[0]], other.drop(columns=numbered)
    if _counts_rows(first) and rest.dtypes.iloc[0].kind == "O" and (_positions(ids, rest.columns[1:]) >= 0).any():
        return rest  # a matrix, with the people along its header
    rivals = _other_ids(rest, ids, first)
    called_id = [column for column in rivals if is_id_name(column) and _starts_low(first)]
    chosen = called_id or (rivals if (_positions(ids, first) < 0).all() else [])
    if len(chosen) == 1 and is_row_number_name(numbered[0]):
        return rest[[*chosen, *rest.columns.drop(chosen)]]
    if rivals or _in_doubt(first, rest, ids):
        could_be = f", and the ids could be in {listing(rivals)}" if rivals else ""
        raise InputError(
            f"{name} has no column '{ids.name}'. Its first column could be row numbers{could_be}. "
            f"Give the name '{ids.name}' to the column that holds the ids."
        )
    return other


def _are_row_numbers(column: pd.Series) -> bool:
    """By their name, in any order, as sorting and subsetting leave them; or by counting the rows."""
    name = str(column.name)
    serial = loose(name).rstrip(".") in ("no", "nr")
    if (
        (is_id_name(name) and not serial)
        or not column.is_unique
        or not all(_PLAIN_NUMBER.fullmatch(label_key(v)) for v in column)
    ):
        return False
    return is_row_number_name(name) or (len(column) >= 10 and _counts_rows(column))


def _counts_rows(column: pd.Series) -> bool:
    numbers = pd.to_numeric(column).to_numpy()
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _starts_low(column: pd.Series) -> bool:
    """As row numbers do, unless they are a late slice of a much longer table."""
    return bool(pd.to_numeric(column).min() <= len(column))


def _other_ids(rest: pd.DataFrame, ids: pd.Series, first: pd.Series) -> list[str]:
    """The columns that hold the ids, and would pair the rows otherwise than `first` does."""
    edges = {*rest.columns[:_NEAR_AN_EDGE], *rest.columns[-_NEAR_AN_EDGE:]}
    holding = [name for name in rest if (name in edges or is_id_name(name)) and _holds_ids(rest[name], ids)]
    same = [name for name in holding if np.array_equal(_positions(ids, rest[name]), _positions(ids, first))]
    return [] if same else holding


def _holds_ids(column: pd.Series, ids: pd.Series) -> bool:
    values = column.dropna().unique()
    hits = (_positions(ids.drop_duplicates(), values) >= 0).sum()
    # Ages are mostly among the ids 1 to 200 too, but they repeat and leave most ids out.
    once_each = len(values) >= 0.9 * column.count() and 2 * hits >= min(len(values), ids.nunique())
    return bool(hits and (once_each or hits >= 0.9 * max(len(values), ids.nunique())))


def _in_doubt(first: pd.Series, rest: pd.DataFrame, ids: pd.Series) -> bool:
    """Whether low numbers stand beside an id of another form, or count rows that the ids do not."""
    found = _positions(ids.drop_duplicates(), first) >= 0
    named = [name for name in rest if is_id_name(name) and looks_like_id(rest, name)]
    if not found.any() or any(_holds_ids(rest[name], ids) for name in named):
        return False
    if named and _starts_low(first):
        return True
    return (
        is_row_number_name(str(first.name))
        and _counts_rows(first)
        and not found.all()
        and int(found.sum()) < len(first)
    )


def _positions(ids: pd.Series, keys: Iterable) -> np.ndarray:
    """Where each id is among the keys, or −1. Case and leading zeros count only where they tell two apart."""
    exact = [list(map(label_key, side)) for side in (ids, keys)]
    relaxed = [[loose(each).lstrip("0") for each in side] for side in exact]
    distinct = all(len(set(one)) == len(set(other)) for one, other in zip(exact, relaxed, strict=True))
    wanted, offered = relaxed if distinct else exact
    positions = {key: index for index, key in enumerate(offered)}
    return np.array([positions.get(each, -1) for each in wanted], int)
