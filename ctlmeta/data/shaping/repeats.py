"""REDCap's repeating instruments, each instance of which is a row that holds only that form's fields."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from ctlmeta.data.columns.roles import matching
from ctlmeta.data.columns.values import numbers, present
from ctlmeta.data.shaping.reshaping import comparable, widen
from ctlmeta.errors import InputError, listing

_RECORD = "record and event"  # a column of this module's own


class Repeats(NamedTuple):
    """The columns that say what a row is. An export of labels has other names for them."""

    instrument: str
    instance: str
    event: list[str]  # empty in a project without events


def find_repeats(table: pd.DataFrame) -> Repeats | None:
    names = [name for name in table.columns if "repeat" in name.lower() or "event" in name.lower()]
    instrument = matching(["redcap_repeat_instrument", "Repeat Instrument"], names)
    instance = matching(["redcap_repeat_instance", "Repeat Instance"], names)
    if not (instrument and instance):
        return None
    return Repeats(instrument[0], instance[0], matching(["redcap_event_name", "Event Name"], names)[:1])


def is_split(table: pd.DataFrame, repeats: Repeats) -> bool:
    """Whether different rows hold different forms. Otherwise each row is whole, as in any long table."""
    return present(table[repeats.instrument]).nunique(dropna=False) > 1


def fold(
    table: pd.DataFrame, row_id: str, repeats: Repeats, always: Collection[str], least: int
) -> tuple[pd.DataFrame, dict[str, str]]:
    """One row for each record and event, and the source of each column that is named NAME_INSTANCE.

    Those are the fields that differ between instances, and the ones in `always`, with at least `least` instances.
    """
    instance = pd.Series(numbers(table[repeats.instance]), table.index).fillna(0).astype(int)
    fields = table.drop(columns=[repeats.instrument, repeats.instance])
    known, keys = (
        comparable(fields),
        [_records(table, row_id, repeats).rename(_RECORD), instance.rename(repeats.instance)],
    )
    if clashing := list(known.columns[known.groupby(keys).nunique().max() > 1]):
        raise InputError(
            f"{listing(clashing)} has two values for one record, event and repeat instance. Keep one row for each."
        )
    merged = fields.mask(known.isna()).groupby(keys, sort=False).first().reset_index()
    wide, sources = widen(merged, _RECORD, repeats.instance, always)
    # A repeating form has nothing in the row of those that do not repeat, which counts as instance 0.
    unused = [name for name, source in sources.items() if name == f"{source}_0" and wide[name].isna().all()]
    sources |= {f"{source}_{n}": source for source in dict.fromkeys(sources.values()) for n in range(1, least + 1)}
    sources = {name: source for name, source in sources.items() if name not in unused}
    columns = [*wide.columns.drop([_RECORD, *unused]), *(name for name in sources if name not in wide)]
    return wide.reindex(columns=columns), sources


def filled_in(table: pd.DataFrame, row_id: str, repeats: Repeats) -> pd.DataFrame:
    """The table in which each instance also has the fields that its record has once, or once in that event."""
    known = comparable(table)
    once = known.columns[known[known[repeats.instance].notna()].isna().all()].drop(repeats.instrument, errors="ignore")
    values = table[once].mask(known[once].isna())
    steady = once[known[once].groupby(table[row_id]).nunique().max() <= 1]
    by_event = values.groupby(_records(table, row_id, repeats)).transform("first")
    return table.assign(
        **dict(by_event.items()) | dict(values[steady].groupby(table[row_id]).transform("first").items())
    )


def _records(table: pd.DataFrame, row_id: str, repeats: Repeats) -> pd.Series:
    return table.groupby([row_id, *repeats.event], sort=False, dropna=False, observed=True).ngroup()
