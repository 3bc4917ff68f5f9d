"""The rows to evaluate on, and their outcomes as they are scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.roles import as_table, find_column, loose
from ctlmeta.data.targets.given import as_targets, refuse_other_order
from ctlmeta.data.targets.kinds import declarations
from ctlmeta.data.targets.target import Sample, Target
from ctlmeta.data.trials.roles import find_roles, from_baseline
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.base import Estimator
from ctlmeta.evaluation.kinds import BY_KIND
from ctlmeta.evaluation.kinds.outcome import Outcome

NETWORK = "network"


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
    def of(cls, model: Any, X: Any, y: Any, test: Any = None) -> Problem:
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
        persons = Persons.of(table, model)
        sample = Sample(table, persons.people, lambda: np.empty(0), None if given_test is None else ~given_test)
        return cls(model, table, targets, _outcomes(model, targets, sample), persons.subjects, given_test, absent)

    @property
    def method(self) -> str:
        return self.model.method

    @property
    def targets(self) -> list[Target]:
        """A network has none."""
        return [each.target for each in self.outcomes if each.target]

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
        # A fold's follow-up may end before a horizon, so risks are asked for after the fit.
        model.set_params(horizon=settings.get("horizon"))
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
    if model.method != NETWORK:
        # As in a fit, an event column may have been left in the table.
        beside = [name for target in model.plain_targets(table, y) for name in target.columns[1:]]
        targets = targets.assign(**{name: other[name] for name in beside if name in other and name not in targets})
    if set(targets) != set(y):
        if not targets.shape[1] == y.shape[1] == 1:
            raise InputError(f"The test rows have the targets {listing(targets)}, not {listing(y)}.")
        targets = targets.set_axis(y.columns, axis=1)
    row_id = find_column(model.id, table, "id")
    if row_id in other and (shared := other[row_id].dropna().isin(table[row_id]).sum()):
        warn(f"{shared:,} test rows have the id of a training row. If they are the same people, the scores flatter.")
    return other, targets


def _outcomes(model: Any, y: pd.DataFrame, sample: Sample) -> tuple[Outcome, ...]:
    table = sample.table
    if model.method == NETWORK:
        return (Outcome(NETWORK, NETWORK, np.zeros(len(table))),)
    if model.method == "zeroshot":
        y = from_baseline(y, table, find_roles(model, table, list(y)).baseline, model.outcome)
    outcomes = tuple(BY_KIND[target.kind].of(target, y, sample) for target in model.plain_targets(table, y))
    for outcome in outcomes:
        if len(np.unique(outcome.values[outcome.known])) < 2:
            raise InputError(f"The target '{outcome.name}' is empty or has one value, so there is nothing to score.")
    return outcomes
