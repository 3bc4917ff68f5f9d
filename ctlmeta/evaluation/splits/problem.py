"""The rows to evaluate on, and their outcomes as they are scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.roles import as_table, find_column, loose
from ctlmeta.data.columns.values import Label, find_labels, label_codes, numbers
from ctlmeta.data.targets.target import as_targets, refuse_other_order
from ctlmeta.data.trials.roles import find_roles, from_baseline
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.base import Estimator

NETWORK = "network"


@dataclass(frozen=True)
class Outcome:
    """One target. Its predictions are (..., rows, width): a number, a probability for each label, or a loss."""

    name: str
    kind: str  # continuous, binary, multiclass or network
    values: np.ndarray  # numbers, or positions in `labels`; NaN where unknown
    labels: tuple[Label, ...] = ()

    @classmethod
    def of(cls, column: pd.Series, labels: tuple[Label, ...]) -> "Outcome":
        if not labels:
            return cls(str(column.name), "continuous", numbers(column))
        codes = label_codes(column, labels)[0]
        kind = "binary" if len(labels) == 2 else "multiclass"
        return cls(str(column.name), kind, np.where(codes < 0, np.nan, codes), labels)

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def width(self) -> int:
        return len(self.labels) or 1

    @property
    def loss_name(self) -> str:
        return {"continuous": "mse", NETWORK: "loss"}.get(self.kind, "brier")

    def expanded(self) -> np.ndarray:
        """What a perfect prediction would be, (rows, width)."""
        values = self.values[:, None]
        return np.where(np.isnan(values), np.nan, values == np.arange(self.width)) if self.labels else values

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        """Each row's squared error, Brier score or network loss."""
        if self.kind == NETWORK:
            return predicted[..., 0]
        return ((predicted - self.expanded()) ** 2).sum(axis=-1) / (2 if self.kind == "binary" else 1)


@dataclass(frozen=True)
class Problem:
    model: Any  # not fitted
    table: pd.DataFrame
    y: pd.DataFrame  # as given; no columns for a network
    outcomes: tuple[Outcome, ...]
    subjects: np.ndarray
    given_test: np.ndarray | None  # the rows that came in a table of their own
    absent: tuple[str, ...]  # the columns that that table lacks

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, test: Any = None) -> "Problem":
        if not isinstance(model, Estimator):
            raise InputError(f"evaluate takes a ctlmeta estimator, not a {type(model).__name__}.")
        refuse_other_order(X, y=y)
        model = clone(model).set_params(random_state=model._seed())
        # Rows are read as a fit reads them, so that a missing code is never scored as an outcome.
        reader: Any = clone(model)
        table = reader._start(X)[0]
        targets = table[[]] if model.method == NETWORK else reader._outcomes(table, y)
        reader._screen(table, targets)
        if not any(table.index.names):
            table, targets = table.reset_index(drop=True), targets.reset_index(drop=True)
        given_test, absent = None, ()
        if test is not None:
            other, other_targets = map(reader._blanked, _test_rows(model, table, targets, test))
            given_test = np.arange(len(table) + len(other)) >= len(table)
            absent = tuple(name for name in table if name not in other)
            attrs, table = table.attrs, pd.concat([table, other.filter(table.columns)], ignore_index=True)
            table.attrs = attrs
            targets = pd.concat([targets, other_targets], ignore_index=True)
        subjects = Persons.of(table, model).subjects
        return cls(model, table, targets, _outcomes(model, table, targets), subjects, given_test, absent)

    @property
    def method(self) -> str:
        return self.model.method

    @property
    def known(self) -> np.ndarray:
        """(rows, outcomes)."""
        return np.column_stack([outcome.known for outcome in self.outcomes])

    def fresh(self, outcomes: list[Outcome], **settings: Any) -> Any:
        """An unfitted model that cannot change its mind about a target's kind when a fold lacks some value."""
        # The whole table has been screened for codes, and a fold's real values may look like some by chance.
        model = clone(self.model).set_params(real="*", **settings)
        if self.method == NETWORK:
            return model
        inputs = [name for name in model._categorical(self.table, list(self.y)) if name not in self.y]
        return model.set_params(
            categorical=[*inputs, *(each.name for each in outcomes if each.labels)],
            continuous=[each.name for each in outcomes if not each.labels],
        )

    def hidden(self, shown: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The table and targets with every target cell blanked outside the `shown` rows."""
        y = self.y.astype({name: "boolean" for name, dtype in self.y.dtypes.items() if dtype.kind == "b"})
        y = y.assign(**{name: y[name].where(shown) for name in y})
        return self.table.assign(**{name: y[name] for name in self.y if name in self.table}), y


def _test_rows(model: Any, table: pd.DataFrame, y: pd.DataFrame, test: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    X, given = test if isinstance(test, tuple) else (test, None)
    refuse_other_order(X, y=given)
    other = as_table(X)
    targets = other[[]] if model.method == NETWORK else as_targets(given, other)
    spelling = {loose(name): name for name in [*table.columns, *y.columns]}
    other, targets = (
        part.rename(columns=lambda name: name if name in table else spelling.get(loose(name), name))
        for part in (other, targets)
    )
    if set(targets) != set(y):
        if not targets.shape[1] == y.shape[1] == 1:
            raise InputError(f"The test rows have the targets {listing(targets)}, not {listing(y)}.")
        targets = targets.set_axis(y.columns, axis=1)
    row_id = find_column(model.id, table, "id")
    if row_id in other and (shared := other[row_id].dropna().isin(table[row_id]).sum()):
        warn(f"{shared:,} test rows have the id of a training row. If they are the same people, the scores flatter.")
    return other, targets


def _outcomes(model: Any, table: pd.DataFrame, y: pd.DataFrame) -> tuple[Outcome, ...]:
    if model.method == NETWORK:
        return (Outcome(NETWORK, NETWORK, np.zeros(len(table))),)
    if model.method == "zeroshot":
        y = from_baseline(y, table, find_roles(model, table, list(y)).baseline, model.outcome)
    categorical = model._categorical_targets(table, y)
    outcomes = tuple(Outcome.of(y[name], find_labels(y[name]) if name in categorical else ()) for name in y)
    for outcome in outcomes:
        if len(np.unique(outcome.values[outcome.known])) < 2:
            raise InputError(f"The target '{outcome.name}' is empty or has one value, so there is nothing to score.")
    return outcomes
