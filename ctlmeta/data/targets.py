"""Outcomes: from the user's units and labels to score columns, and back."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.losses import Head, Heads
from ctlmeta.data.limits import check_limit
from ctlmeta.data.missing import warn_of_codes
from ctlmeta.data.scaling import Scaling
from ctlmeta.data.values import Label, find_labels, is_numeric, label_codes, numbers
from ctlmeta.errors import InputError, warn

_PILE = 0.05  # an extreme value shared by this many of the rows is a floor or a ceiling


def as_targets(y: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Outcomes as named columns, row for row with `table`."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series):
        y = y.to_frame("y" if y.name is None else y.name)
    elif not isinstance(y, pd.DataFrame):
        from sklearn.utils import check_array

        dtype = object if isinstance(y, list) else None
        values = check_array(y, dtype=dtype, ensure_2d=False, ensure_all_finite=False, input_name="y")
        values = values.reshape(len(values), -1)
        names = ["y"] if values.shape[1] == 1 else [f"y{index}" for index in range(values.shape[1])]
        y = pd.DataFrame(values, columns=names, index=table.index if len(values) == len(table) else None)
    if len(y) != len(table):
        raise InputError(f"The table has {len(table):,} rows and y has {len(y):,}: inconsistent numbers of samples.")
    reordered = not y.index.equals(table.index) and y.index.is_unique and table.index.isin(y.index).all()
    if reordered and table.index.is_unique:
        raise InputError("y has the table's row labels in another order. Use y.loc[table.index], or y.to_numpy().")
    check_limit("targets", y.shape[1])
    return y.infer_objects().set_axis(list(map(str, y.columns)), axis=1).set_axis(table.index)


def is_categorical(column: pd.Series) -> bool:
    """Text, and numbers with exactly two values."""
    return not is_numeric(column) or len(np.unique(_known(column))) == 2


def _known(column: pd.Series) -> np.ndarray:
    values = numbers(column)
    return values[~np.isnan(values)]


@dataclass(frozen=True)
class Target:
    """One outcome. Numbers are standardised; one or two labels take one column, more take one each."""

    name: str
    labels: tuple[Label, ...] = ()
    center: float = 0.0
    scale: float = 1.0  # zero for a constant outcome
    limits: tuple[float, float] = (0.0, 1.0)  # in standard scores; training values past them are outliers
    floor: float | None = None
    ceiling: float | None = None

    @classmethod
    def fit(cls, column: pd.Series, categorical: bool, reference: np.ndarray | None = None) -> "Target":
        """`reference` marks the rows whose mean and spread set the scale."""
        name = str(column.name)
        values = find_labels(column) if categorical else _known(column)
        if not len(values):
            raise InputError(f"The target '{name}' is empty in every row.")
        if not isinstance(values, tuple) or not any(isinstance(label, str) for label in values):
            warn_of_codes(np.array(values, float)[:, None], [name])
        target = (
            cls._of_labels(name, values) if isinstance(values, tuple) else cls._of_numbers(column, values, reference)
        )
        if target.scale == 0:
            warn(f"'{name}' is {values[0]} in every row (one class or value), so that is what is predicted.")
        return target

    @classmethod
    def _of_labels(cls, name: str, labels: tuple[Label, ...]) -> "Target":
        if sum(isinstance(label, float) for label in labels) > 10:
            raise InputError(f"Unknown label type: '{name}' is continuous. Use a regressor for it.")
        check_limit("classes in a target", len(labels), f"Merge those of '{name}'.")
        return cls(name, labels) if len(labels) > 1 else cls(name, labels, center=1.0, scale=0.0)

    @classmethod
    def _of_numbers(cls, column: pd.Series, values: np.ndarray, reference: np.ndarray | None) -> "Target":
        scaling = Scaling.fit(values[:, None])
        center, scale = float(scaling.center[0]), float(scaling.scale[0])
        limits = center + scale * scaling.low[0], center + scale * scaling.high[0]
        if scale and (outliers := ((values < limits[0]) | (values > limits[1])).sum()):
            warn(f"{outliers} of the values of '{column.name}' are far from all others, and count as less extreme.")
        if reference is not None:
            chosen = _known(column[reference]).clip(*limits)
            if len(np.unique(chosen)) < 2:
                raise InputError(f"The reference group needs different values of '{column.name}' to set a scale.")
            center, scale = float(chosen.mean()), float(chosen.std())
        distinct, counts = np.unique(values, return_counts=True)
        # Counts that taper toward an end suggest that the scale goes on past it.
        floor, ceiling = (
            float(distinct[end]) if counts[end] >= max(3, _PILE * len(values), counts[inner].sum() / 2) else None
            for end, inner in ((0, slice(1, 2)), (-1, slice(-2, -1)))
        )
        low, high = (float(limit - center) / (scale or 1) for limit in limits)
        return cls(str(column.name), (), center, scale, (low, high), floor, ceiling)

    @property
    def kind(self) -> str:
        return "continuous" if len(self.labels) < 2 else "binary" if len(self.labels) == 2 else "multiclass"

    @property
    def width(self) -> int:
        return len(self.labels) if len(self.labels) > 2 else 1

    @property
    def output_names(self) -> list[str]:
        return [f"{self.name}={label}" for label in self.labels] if self.width > 1 else [self.name]

    @property
    def event_names(self) -> list[str]:
        """As `output_names`, with the label that a yes-or-no target's column stands for."""
        return [f"{self.name}={self.labels[1]}"] if self.kind == "binary" else self.output_names

    def observed(self, column: pd.Series) -> np.ndarray:
        """The values in the user's units, or indicators of the labels, (rows, width). NaN where unknown."""
        if not self.labels:
            return numbers(column)[:, None]
        codes = label_codes(column, self.labels)[0][:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(len(self.labels))[-self.width :])

    def encode(self, column: pd.Series) -> np.ndarray:
        return np.clip((self.observed(column) - self.center) / (self.scale or 1), *self.limits)

    def decode(self, responses: np.ndarray) -> np.ndarray:
        return self.center + self.scale * responses

    def bounded(self, values: np.ndarray) -> np.ndarray:
        """Values in the user's units, kept within a floor or ceiling that the training rows showed."""
        low, high = (0.0, 1.0) if self.labels else (self.floor, self.ceiling)
        return np.clip(values, -np.inf if low is None else low, np.inf if high is None else high)

    def probabilities(self, means: np.ndarray) -> np.ndarray:
        """A column for each label."""
        return np.column_stack([1 - means, means]) if len(self.labels) == 2 else means

    def classes(self) -> np.ndarray:
        return np.array(self.labels, dtype=object if len(set(map(type, self.labels))) > 1 else None)


def fit_targets(
    targets: pd.DataFrame, categorical: Collection[str], reference: np.ndarray | None = None
) -> tuple[Target, ...]:
    return tuple(Target.fit(targets[name], name in categorical, reference) for name in targets)


def heads_of(targets: tuple[Target, ...]) -> Heads:
    stops = np.cumsum([target.width for target in targets]).tolist()
    return tuple(Head(t.kind, stop - t.width, stop) for t, stop in zip(targets, stops, strict=True))


def encode_targets(targets: tuple[Target, ...], columns: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Score columns (rows, outputs), zero where unknown, and which values are known (rows, targets)."""
    parts = [target.encode(columns[target.name]) for target in targets]
    return np.nan_to_num(np.hstack(parts)), np.column_stack([~np.isnan(part[:, 0]) for part in parts])
