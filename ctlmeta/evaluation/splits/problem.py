"""The rows to evaluate on, and their outcomes as they are scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.roles import as_table, find_column, loose
from ctlmeta.data.columns.values import Label, label_codes
from ctlmeta.data.targets.given import as_targets, refuse_other_order
from ctlmeta.data.targets.kinds import declarations
from ctlmeta.data.targets.target import Target
from ctlmeta.data.trials.roles import find_roles, from_baseline
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.base import Estimator

NETWORK = "network"


@dataclass(frozen=True)
class Outcome:
    """One target. Its predictions are (..., rows, width): a number, a probability for each label, or a loss."""

    name: str
    kind: str  # the name of its family, or "network"
    values: np.ndarray  # numbers, or positions in `labels`; NaN where unknown
    target: Target | None = None  # reads its column

    @classmethod
    def of(cls, outcomes: pd.DataFrame, target: Target) -> "Outcome":
        if not target.labels:
            return cls(target.name, target.kind, target.observed(outcomes)[:, 0], target)
        codes = label_codes(outcomes[target.name], target.labels)[0]
        return cls(target.name, target.kind, np.where(codes < 0, np.nan, codes), target)

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.target.labels if self.target else ()

    @property
    def numeric(self) -> bool:
        """Whether its predictions are numbers with intervals."""
        return bool(self.target) and not self.labels

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def width(self) -> int:
        return len(self.labels) or 1

    @property
    def loss_name(self) -> str:
        return "mse" if self.numeric else "brier" if self.labels else "loss"

    def expanded(self) -> np.ndarray:
        """What a perfect prediction would be, (rows, width)."""
        values = self.values[:, None]
        return np.where(np.isnan(values), np.nan, values == np.arange(self.width)) if self.labels else values

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        """Each row's squared error, Brier score or network loss."""
        if self.kind == NETWORK:
            return predicted[..., 0]
        return ((predicted - self.expanded()) ** 2).sum(axis=-1) / (2 if self.width == 2 else 1)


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
        model = clone(model).set_params(random_state=model.draw_seed())
        # Rows are read as a fit reads them, so that a missing code is never scored as an outcome.
        reader: Any = clone(model)
        table, targets = reader.read_training(X, y)
        if not any(table.index.names):
            table, targets = table.reset_index(drop=True), targets.reset_index(drop=True)
        given_test, absent = None, ()
        if test is not None:
            other, other_targets = map(reader.without_codes, _test_rows(model, table, targets, test))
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
        inputs = [name for name in model.categorical_columns(self.table, list(self.y)) if name not in self.y]
        declared = declarations([each.target for each in outcomes if each.target])
        return model.set_params(**declared | {"categorical": inputs + (declared["categorical"] or []) or None})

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
    outcomes = tuple(Outcome.of(y, target) for target in model.plain_targets(table, y))
    for outcome in outcomes:
        if len(np.unique(outcome.values[outcome.known])) < 2:
            raise InputError(f"The target '{outcome.name}' is empty or has one value, so there is nothing to score.")
    return outcomes
