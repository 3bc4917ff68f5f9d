"""Outcomes and weights as callers pass them."""

from typing import Any

import numpy as np
import pandas as pd
lazy from sklearn.utils import check_array

from ctlmeta.data.columns.roles import as_pandas
from ctlmeta.data.limits import check_limit
from ctlmeta.errors import InputError


def as_targets(y: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Outcomes as named columns, row for row with `table`."""
    if (y := as_pandas(y)) is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series):
        y = y.to_frame("y" if y.name in (None, "") else y.name)
    elif not isinstance(y, pd.DataFrame):
        dtype = object if isinstance(y, list) else None
        values = check_array(y, dtype=dtype, ensure_2d=False, ensure_all_finite=False, input_name="y")
        values = values.reshape(len(values), -1)
        names = ["y"] if values.shape[1] == 1 else [f"y{index}" for index in range(values.shape[1])]
        y = pd.DataFrame(values, columns=names)
    if len(y) != len(table):
        raise InputError(f"The table has {len(table):,} rows and y has {len(y):,}: inconsistent numbers of samples.")
    check_limit("targets", y.shape[1])
    return y.infer_objects().set_axis(list(map(str, y.columns)), axis=1).set_axis(table.index)


def weighted_rows(
    table: pd.DataFrame, outcomes: pd.DataFrame, sample_weight: Any
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Rows of weight zero go before anything is learned from the table, its scaling included."""
    weights = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (len(table),) or not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError(f"sample_weight must be {len(table):,} finite numbers, none of them negative.")
    if not (kept := weights > 0).any():
        raise InputError("Every sample weight is zero.")
    return (table, outcomes, weights) if kept.all() else (table[kept], outcomes[kept], weights[kept])


def refuse_other_order(X: Any, **beside: Any) -> None:
    """Values go with rows by position, so their own row labels must not say otherwise."""
    for name, given in beside.items():
        if not (isinstance(X, pd.DataFrame) and isinstance(given, pd.Series | pd.DataFrame) and len(X) == len(given)):
            continue
        own = given.index
        rows = (
            pd.Index(X[own.name])
            if isinstance(own.name, str) and own.name in X.columns[~X.columns.duplicated(False)]
            else X.index
        )
        if rows.equals(own) or not (shared := own.isin(rows) if rows.nlevels == own.nlevels else rows[:0]).any():
            continue
        # Numbers 0, 1, 2… beside other labels are those of a reset index, and say nothing.
        counted = any(each.equals(pd.RangeIndex(len(each))) for each in (rows, own))
        if not counted or (shared.all() and rows.isin(own).all()):
            raise InputError(
                f"{name} has the table's row labels in another order. Put it in the table's order, "
                f"or pass {name}.to_numpy() if the rows are in step."
            )
