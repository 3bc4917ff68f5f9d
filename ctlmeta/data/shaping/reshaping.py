"""From a long table to one table with a row for each person."""

from collections.abc import Collection

import pandas as pd

from ctlmeta.data.columns.roles import as_table, loose, matching
from ctlmeta.data.columns.values import find_labels, label_codes, label_key, present, row_name
from ctlmeta.data.limits import check_limit, check_size
from ctlmeta.errors import InputError


def widen(
    table: pd.DataFrame, row_id: str, visit: str, always: Collection[str] = ()
) -> tuple[pd.DataFrame, dict[str, str]]:
    """One row for each id, in order of first appearance, and the source of each column that is named NAME_VISIT.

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
    known = comparable(others)
    changing = known.groupby(people).nunique().max() > 1
    spread = list(others.columns[changing.to_numpy() | others.columns.isin(matching(list(always), list(others)))])
    check_size(len(ids), others.shape[1] + len(spread) * (len(visits) - 1))
    steady = others.drop(columns=spread).mask(known.drop(columns=spread).isna()).groupby(people).first()
    parts = [
        others.loc[when == code, spread].set_axis(people[when == code]).add_suffix(f"_{label}")
        for code, label in enumerate(visits)
    ]
    wide = pd.concat([pd.DataFrame({row_id: ids}), steady, *(part.reindex(steady.index) for part in parts)], axis=1)
    return as_table(wide), {f"{name}_{label}": name for name in spread for label in visits}


def comparable(table: pd.DataFrame) -> pd.DataFrame:
    """The table in which spellings of one value are equal, and those of "missing" are blank."""
    return table.assign(**{name: _known(table[name]) for name, dtype in table.dtypes.items() if dtype.kind == "O"})


def _known(column: pd.Series) -> pd.Series:
    return present(column).map(lambda value: loose(label_key(value)), na_action="ignore")
