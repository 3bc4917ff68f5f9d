"""Outcomes: from the user's units and labels to score columns, and back."""

from collections.abc import Callable, Collection, Mapping, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.losses import Head, Heads
from ctlmeta.data.columns.extremes import Tails, outcome_is_real
from ctlmeta.data.columns.persons import rare_labels
from ctlmeta.data.columns.roles import as_pandas
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import Label, find_labels, is_numeric, label_codes, numbers
from ctlmeta.data.limits import check_limit
from ctlmeta.data.targets.ranges import Range, possible_range
from ctlmeta.errors import InputError, listing, warn


def as_targets(y: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Outcomes as named columns, row for row with `table`."""
    if (y := as_pandas(y)) is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series):
        y = y.to_frame("y" if y.name in (None, "") else y.name)
    elif not isinstance(y, pd.DataFrame):
        from sklearn.utils import check_array

        dtype = object if isinstance(y, list) else None
        values = check_array(y, dtype=dtype, ensure_2d=False, ensure_all_finite=False, input_name="y")
        values = values.reshape(len(values), -1)
        names = ["y"] if values.shape[1] == 1 else [f"y{index}" for index in range(values.shape[1])]
        y = pd.DataFrame(values, columns=names)
    if len(y) != len(table):
        raise InputError(f"The table has {len(table):,} rows and y has {len(y):,}: inconsistent numbers of samples.")
    check_limit("targets", y.shape[1])
    return y.infer_objects().set_axis(list(map(str, y.columns)), axis=1).set_axis(table.index)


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
    def of_labels(cls, column: pd.Series, people: np.ndarray) -> "Target":
        """The weights of a class with one or two people would describe them, so it is left out where others remain."""
        name, labels = str(column.name), find_labels(column)
        _require_values(name, labels)
        if sum(isinstance(label, float) for label in labels) > 10:
            raise InputError(f"Unknown label type: '{name}' is continuous. Use a regressor for it.")
        check_limit("classes in a target", len(labels), f"Merge those of '{name}'.")
        rare = rare_labels(column, labels, people)
        if rare and len(labels) - len(rare) >= 2:
            warn(f"In '{name}', {listing(rare)} counts as unknown: fewer than {LEAST_PEOPLE} people have it.")
            labels = tuple(label for label in labels if label not in rare)
        return cls(name, labels) if len(labels) > 1 else cls(name, labels, center=1.0, scale=0.0)

    @classmethod
    def of_numbers(cls, column: pd.Series, sample: "Sample", declared: Range | None = None) -> "Target":
        name, values = str(column.name), numbers(column)
        known = ~np.isnan(values)
        values, people = values[known], sample.people[known]
        _require_values(name, values)
        real = Tails.of(values[:, None]).isolated[0] and outcome_is_real(values, people, sample.inputs()[known])
        scaling = Scaling.of_outcome(values, bool(real))
        center, scale = float(scaling.center[0]), float(scaling.scale[0])
        limits = center + scale * scaling.low[0], center + scale * scaling.high[0]
        if scale and (outliers := ((values < limits[0]) | (values > limits[1])).sum()):
            warn(f"{outliers} of the values of '{name}' are far from all others, and count as less extreme.")
        if sample.reference is not None:
            chosen = values[sample.reference[known]].clip(*limits)
            if len(np.unique(chosen)) < 2:
                raise InputError(f"The reference group needs different values of '{name}' to set a scale.")
            center, scale = float(chosen.mean()), float(chosen.std())
        low, high = (float(limit - center) / (scale or 1) for limit in limits)
        return cls(name, (), center, scale, (low, high), *possible_range(name, values, people, declared))

    @property
    def kind(self) -> str:
        return "continuous" if len(self.labels) < 2 else "binary" if len(self.labels) == 2 else "multiclass"

    @property
    def width(self) -> int:
        return len(self.labels) if len(self.labels) > 2 else 1

    @property
    def scaling(self) -> Scaling:
        """Of a number, as if it were an input."""
        parts = self.center, self.scale, *self.limits, self.floor is not None and self.floor >= 0, False
        return Scaling(*(np.array([part]) for part in parts))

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
        """Values in the user's units, kept within the possible range."""
        low, high = (0.0, 1.0) if self.labels else (self.floor, self.ceiling)
        return np.clip(values, -np.inf if low is None else low, np.inf if high is None else high)

    def probabilities(self, means: np.ndarray) -> np.ndarray:
        """A column for each label."""
        return np.column_stack([1 - means, means]) if len(self.labels) == 2 else means

    def classes(self) -> np.ndarray:
        return np.array(self.labels, dtype=object if len(set(map(type, self.labels))) > 1 else None)


class Sample(NamedTuple):
    """What else is known of the rows that targets are fitted to."""

    people: np.ndarray
    inputs: Callable[[], np.ndarray]  # the numeric ones, which only an outcome with extremes asks for
    reference: np.ndarray | None = None  # the rows whose mean and spread set the scale


def fit_targets(
    outcomes: pd.DataFrame, categorical: Collection[str], sample: Sample, ranges: Mapping[str, Range]
) -> tuple[Target, ...]:
    targets = tuple(
        Target.of_labels(column, sample.people)
        if name in categorical
        else Target.of_numbers(column, sample, ranges.get(name))
        for name, column in outcomes.items()
    )
    for target in targets:
        if not target.scale:
            value = target.labels[0] if target.labels else f"{target.center:g}"
            warn(f"'{target.name}' is {value} in every row (one class or value), so that is what is predicted.")
    return targets


def _require_values(name: str, values: Sized) -> None:
    if not len(values):
        raise InputError(f"The target '{name}' is empty in every row.")


def heads_of(targets: tuple[Target, ...]) -> Heads:
    stops = np.cumsum([target.width for target in targets]).tolist()
    return tuple(Head(t.kind, stop - t.width, stop) for t, stop in zip(targets, stops, strict=True))


def without_gaps(targets: tuple[Target, ...], scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Score columns (rows, outputs) with zero for NaN, and which values are known (rows, targets)."""
    return np.nan_to_num(scores), ~np.isnan(scores[:, [head.start for head in heads_of(targets)]])
