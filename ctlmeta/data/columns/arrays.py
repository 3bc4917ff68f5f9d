"""Precomputed vectors and matrices. They travel in a column of the table, an array in each cell."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.limits import check_limit
from ctlmeta.errors import InputError


def attach_arrays(table: pd.DataFrame, arrays: Mapping[str, Any]) -> pd.DataFrame:
    """The table with a new column for each array or .npy file, which has a row for each row of the table."""
    added = {}
    for name, source in arrays.items():
        label = name if isinstance(source, np.ndarray) else source
        try:
            values = source if isinstance(source, np.ndarray) else np.load(source, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"Cannot read {source} as a NumPy array: {error}") from None
        if name in table:
            raise InputError(f"The table already has a column '{name}'. Give the array another name.")
        if getattr(values, "shape", ())[:1] != (len(table),) or values.dtype.kind not in "iufb":
            raise InputError(
                f"{label} must be one array of numbers, with a row for each of the table's {len(table):,}."
            )
        check_limit("cells", values.size)
        added[name] = pd.Series(
            list(np.array(values, float).reshape(len(table), *values.shape[1:] or (1,))), table.index
        )
    return table.assign(**added)


def holds_arrays(column: pd.Series) -> bool:
    return column.dtype == object and isinstance(column.iloc[0], np.ndarray)


def stacked(column: pd.Series) -> np.ndarray:
    if len({np.shape(cell) for cell in column}) > 1:
        raise InputError(f"The arrays in '{column.name}' must all have one shape.")
    return np.stack(column.to_list()).astype(float)
