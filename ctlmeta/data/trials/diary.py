"""Features from the days around each row of a diary."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctlmeta.data.columns.persons import subject_codes
from ctlmeta.data.columns.roles import select
from ctlmeta.data.columns.values import numbers
from ctlmeta.errors import InputError


@dataclass(frozen=True)
class Diary:
    """Adds a subject's values from the day before and after, and the differences from today's.

    A day without a row gives missing values.
    """

    subject: str
    time: str
    before: tuple[str, ...]
    after: tuple[str, ...]

    @staticmethod
    def names(column: str, direction: str) -> tuple[str, str]:
        return f"{column} ({direction} day)", f"{column} (less {direction} day)"

    def extend(self, table: pd.DataFrame) -> pd.DataFrame:
        subjects, days = subject_codes(table, self.subject), _days(select(table, [self.time])[self.time])
        index = pd.MultiIndex.from_arrays([subjects, days])
        if not index.is_unique:
            raise InputError(
                f"Data row {index.duplicated().argmax() + 1} repeats a '{self.subject}' and '{self.time}'. "
                "A diary needs one row for each subject and time."
            )
        added: dict[str, np.ndarray] = {}
        for direction, shift, columns in (("previous", -1, self.before), ("next", 1, self.after)):
            rows = index.get_indexer(pd.MultiIndex.from_arrays([subjects, days + shift]))
            for name, column in select(table, columns).items():
                today = numbers(column)
                other = np.append(today, np.nan)[rows]
                added.update(zip(self.names(str(name), direction), (other, today - other), strict=True))
        return pd.concat([table, pd.DataFrame(added, index=table.index)], axis=1)


def _days(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "iuf":
        days = numbers(column)
    else:
        dates = pd.to_datetime(column, format="ISO8601", errors="coerce").dt.tz_localize(None)
        days = ((dates.dt.normalize() - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(float)
    if (unclear := np.isnan(days) | (days % 1 != 0)).any():
        row = int(unclear.argmax())
        raise InputError(
            f"'{column.name}' has '{column.iloc[row]}' in data row {row + 1}. "
            "Write times as whole day numbers, or as dates like 2024-03-31."
        )
    return days
