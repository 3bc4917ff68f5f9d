"""From long tables and further files to one table with a row for each person."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from ctlmeta.data.limits import check_limit, check_size
from ctlmeta.data.roles import as_table, loose, matching
from ctlmeta.data.values import find_labels, label_codes, label_key, present, row_name
from ctlmeta.errors import InputError, listing, warn


def widen(table: pd.DataFrame, row_id: str, visit: str, always: Collection[str] = ()) -> tuple[pd.DataFrame, list[str]]:
    """One row for each id, in order of first appearance, and the columns that became NAME_VISIT.

    Those are the columns that change between someone's visits, and the ones in `always`.
    """
    check_limit("visits", table[visit].nunique(), f"'{visit}' should name visits, such as baseline and week12.")
    visits = find_labels(table[visit], blank_only=True)
    people, ids = pd.factorize(table[row_id])
    when = label_codes(table[visit], visits)[0]
    if (when < 0).any():
        raise InputError(
            f"'{visit}' is empty in {row_name(table[visit], int(when.argmin()))}. Every row needs a visit."
        )
    if (again := pd.Series(people * len(visits) + when).duplicated().to_numpy()).any():
        row = int(again.argmax())
        raise InputError(
            f"'{ids[people[row]]}' has the visit '{visits[when[row]]}' again in {row_name(table[visit], row)}. "
            "Keep one row for each id and visit."
        )
    others = table.drop(columns=[row_id, visit])
    known = others.assign(**{name: _known(others[name]) for name, dtype in others.dtypes.items() if dtype.kind == "O"})
    changing = known.groupby(people).nunique().max() > 1
    spread = list(others.columns[changing.to_numpy() | others.columns.isin(matching(list(always), list(others)))])
    check_size(len(ids), others.shape[1] + len(spread) * (len(visits) - 1))
    steady = others.drop(columns=spread).mask(known.drop(columns=spread).isna()).groupby(people).first()
    parts = [
        others.loc[when == code, spread].set_axis(people[when == code]).add_suffix(f"_{label}")
        for code, label in enumerate(visits)
    ]
    wide = pd.concat([pd.DataFrame({row_id: ids}), steady, *(part.reindex(steady.index) for part in parts)], axis=1)
    return as_table(wide), spread


def join(table: pd.DataFrame, row_id: str, other: pd.DataFrame, name: str) -> pd.DataFrame:
    """`table` with the columns of `other`, whose ids run down a column or along its header."""
    ids = table[row_id]
    key = (matching([row_id], list(other)) or [other.columns[0]])[0]
    down, across = _positions(ids, other[key]), _positions(ids, other.columns[1:])
    if (
        (down >= 0).any()
        and (across >= 0).any()
        and (loose(key) != loose(row_id) or (across >= 0).sum() > (down >= 0).sum())
    ):
        raise InputError(
            f"Both the header and the first column of {name} hold ids. Rename the ones that are not people."
        )
    if (down >= 0).any():
        found, keys, added = down, other[key], other.drop(columns=key)
    elif (across >= 0).any():
        # Columns that describe the features are no one's, and would turn every number into an object.
        used = np.unique(across[across >= 0])
        added = other.iloc[:, 1 + used].T.set_axis(list(map(label_key, other.iloc[:, 0])), axis=1).infer_objects()
        found, keys = np.where(across < 0, -1, np.searchsorted(used, across)), other.columns[1:].to_series()
    else:
        raise InputError(
            f"{name} has none of the ids in '{row_id}', such as {listing(ids[:2])}: "
            f"its '{key}' has {listing(other[key][:2])} and its header {listing(other.columns[1:3])}."
        )
    if len(repeated := keys[keys.map(label_key).duplicated() & keys.notna()]):
        raise InputError(f"{name} has the id {listing(repeated.unique())} more than once. Keep one of each.")
    own = set(map(loose, table.columns))
    if shared := [column for column in added if loose(column) in own]:
        raise InputError(f"Both the table and {name} have {listing(shared)}. Rename or remove one.")
    if (found < 0).any():
        warn(f"{name} has nothing for {listing(ids[found < 0].unique())}, so its columns are missing there.")
    check_size(len(table), table.shape[1] + added.shape[1])
    return as_table(pd.concat([table, added.reset_index(drop=True).reindex(found).set_axis(table.index)], axis=1))


def _known(column: pd.Series) -> pd.Series:
    return present(column).map(lambda value: loose(label_key(value)), na_action="ignore")


def _positions(ids: pd.Series, keys: Iterable) -> np.ndarray:
    """Where each id is among the keys, or −1. Case and leading zeros count only where they tell two apart."""
    exact = [list(map(label_key, side)) for side in (ids, keys)]
    relaxed = [[loose(each).lstrip("0") for each in side] for side in exact]
    distinct = all(len(set(one)) == len(set(other)) for one, other in zip(exact, relaxed, strict=True))
    wanted, offered = relaxed if distinct else exact
    positions = {key: index for index, key in enumerate(offered)}
    return np.array([positions.get(each, -1) for each in wanted], int)
