"""Which columns of a table a CTL model takes as predictors, context and treatment, and their reference labels."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.roles import find_column, find_columns, loose, refuse_overlap
from ctlmeta.data.columns.values import is_numeric, label_key
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.context.contexts import context_columns
from ctlmeta.estimators.context.contextual import Contextual
from ctlmeta.estimators.ctl.treatment import Treatment
from ctlmeta.estimators.outcomes import OutcomeReader
from ctlmeta.options import CTLOptions


class Roles(CTLOptions, Contextual, OutcomeReader):
    def _roles(self, table: pd.DataFrame, targets: list[str]) -> tuple[list[str], dict[str, list[str]]]:
        reserved = self._reserved(table, self._never_inputs(table, targets) + self._other_outcomes(table, targets))
        arms = find_columns(find_column(self.treatment, table, "treatment"), table, "treatment")
        context = context_columns(self, table, reserved.union(arms))
        refuse_overlap(arms, list(chain(*context.values())), "{} is the treatment, so it cannot also be context.")
        taken = reserved.union(*context.values())
        predictors = [name for name in table.columns if name not in taken]
        if self.predictors is not None:
            predictors = list(dict.fromkeys([*find_columns(self.predictors, table, "predictors", reserved), *arms]))
        elif arms:
            others = [name for name in predictors if name not in arms]
            predictors, context = arms, {"context": others} if self.context is None and others else context
        elif self.context is None:
            context = {"context": predictors}
        if not predictors:
            raise InputError("There are no predictors. Name the columns that should get a coefficient.")
        self._check_inputs(table, [*predictors, *(name for names in context.values() for name in names)], targets)
        return predictors, context

    def categorical_columns(self, table: pd.DataFrame, targets: Sequence[str] = ()) -> list[str]:
        """Numbers with a reference are labels too, and so are a treatment's, unless they are 0 for control and 1."""
        named = find_columns(list(self.reference or ()), table, "reference")
        if (arms := find_column(self.treatment, table, "treatment")) and is_numeric(table[arms]):
            plain = set(table[arms].dropna().unique()) <= {0, 1} and loose(label_key(self.control)) in (
                "none",
                "0",
                "false",
            )
            named += [arms] * (not plain)
        return [*super().categorical_columns(table, targets), *(name for name in named if is_numeric(table[name]))]

    def _references(self, table: pd.DataFrame, inputs: list[str], treatment: Treatment | None) -> dict[str, Any]:
        if not isinstance(self.reference or {}, Mapping):
            raise InputError("reference maps columns to labels, such as {'site': 'Leeds'}.")
        chosen = {str(find_column(key, table, "reference")): label for key, label in (self.reference or {}).items()}
        if idle := [name for name in chosen if name not in inputs]:
            raise InputError(f"{listing(idle)} has a reference, but is no predictor or context.")
        return treatment.references(chosen) if treatment else chosen

    def _find_treatment(
        self, table: pd.DataFrame, targets: list[str], used: np.ndarray
    ) -> tuple[Treatment | None, np.ndarray]:
        """With those of the `used` rows that have one of its arms."""
        if not (column := find_column(self.treatment, table, "treatment")):
            return None, used
        exact, rows = column in self.categorical_columns(table, targets), table[used]
        treatment = Treatment.find(rows, column, self.control, Persons.of(rows, self).people, exact)
        if lost := (used & ~(known := treatment.codes(table) >= 0)).sum():
            warn(f"{lost:,} rows are left out: they have no '{column}', or an arm of fewer than {LEAST_PEOPLE} people.")
        return treatment, used & known

    def _read_columns(self, table: pd.DataFrame, targets: list[str]) -> list[str]:
        predictors, context = self._roles(table, targets)
        return list(dict.fromkeys(chain(predictors, *context.values(), self._upstream_columns(table))))
