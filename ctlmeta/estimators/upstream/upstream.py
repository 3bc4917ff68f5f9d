"""Frozen upstream models, under the local table's names and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.columns.roles import as_list, select, spelt_in
from ctlmeta.data.columns.values import label_codes
from ctlmeta.data.targets.target import Target, outcome_columns
from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.estimators.upstream.readings import Local, Reading
from ctlmeta.estimators.upstream.sources import Native, Signals, Source

OUTPUTS = ("auto", "subtypes", "coefficients", "networks", "predictions")


@dataclass(frozen=True)
class Foreign:
    """Stands in a model file for an upstream that is code, and so cannot be saved."""

    description: str


@dataclass(frozen=True, eq=False)
class Upstream:
    """An upstream model, with how to read it. A bare model in `upstream=` means `Upstream(model)`.

    Parameters
    ----------
    model
        A ctlmeta model, a `RiskScore`, a fitted scikit-learn transformer or predictor, or a function from an array
        (rows, inputs) to an array with a row for each. An unfitted `ContextualNetwork` or transformer is
        fitted to the training rows.
    output : {"auto", "subtypes", "coefficients", "networks", "predictions"}
        "auto" takes a CTL model's subtypes and predictions, a network model's networks, a predictor's
        predictions, and what a transformer returns. The training rows show whether a function predicts.
    columns : dict, optional
        From the upstream's names for columns and targets to the local names, where they differ.
    inputs : list, optional
        The columns to pass, in order, to a model that does not know their names.
    labels : dict, optional
        For a column or target under the upstream's name: from each of its labels to the local one, or several.
    other_people : bool
        Vouches that neither it nor a model inside it saw the local people, whatever its columns' means suggest.
    """

    model: Any
    output: str = "auto"
    columns: Mapping[str, str] | None = None
    inputs: Sequence[str] | None = None
    labels: Mapping[str, Mapping[Any, Any]] | None = None
    other_people: bool = False
    reading: Reading | None = field(default=None, repr=False)  # of a function, as the last fit found it

    @property
    def source(self) -> Source:
        return Source.of(self.model, self.output, self.reading)

    @property
    def native(self) -> bool:
        return isinstance(self.source, Native)

    @property
    def fitted(self) -> bool:
        return self.source.fitted

    @property
    def summarised(self) -> bool:
        """Whether it is a CTL model that carries the sums that combining needs."""
        return self.native and self.fitted and self.model.method == "ctl" and bool(self.model.state_.summary)

    @property
    def supervised(self) -> bool:
        return self.source.supervised

    @property
    def targets(self) -> Sequence[Target]:
        return self.source.targets

    @property
    def knows_columns(self) -> bool:
        return self._inputs is not None

    @property
    def _inputs(self) -> Sequence[str] | None:
        return self.source.columns if self.source.transparent or self.inputs is None else self.inputs

    def local(self, name: str) -> str:
        return (self.columns or {}).get(name, name)

    def own_columns(self, name: str) -> list[str]:
        """The inputs, under the upstream's names."""
        if (known := self._inputs) is None:
            raise InputError(f"The upstream '{name}' does not know its columns. Pass Upstream(model, inputs=[...]).")
        return list(known)

    def renamed(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table under the upstream's names and labels."""
        named = {*(self.columns or ()), *(self.labels or ()), *outcome_columns(self.targets)}
        found = {own: table[local] for own in named for local in spelt_in(table, [self.local(own)])}
        return table.assign(**{own: self.relabelled(own, column) for own, column in found.items()})

    def ready(self, name: str, table: pd.DataFrame, local: Local) -> Upstream:
        """Checked, and with what it takes from the training rows: an unsupervised model that is unfitted, its fit."""
        if self.output not in OUTPUTS:
            raise InputError(f"The output of upstream '{name}' must be one of {listing(OUTPUTS)}, not '{self.output}'.")
        if not (self.source.transparent or callable(getattr(self.model, "fit", self.model))):
            raise InputError(f"The upstream '{name}' is no model or function. For a model file, pass load(path).")
        self.check_names(name)
        if self.supervised and not self.fitted:
            raise InputError(f"The upstream '{name}' is not fitted. Fit it on its own rows first.")
        rows = self.renamed(table) if self.native else self.rows(name, table)
        return replace(self, **self.source.adapted(rows, local, name))

    def signals(self, name: str, table: pd.DataFrame) -> Signals:
        return self.source.signals(self.rows(name, table), name)

    def relabelled(self, own: str, column: pd.Series) -> pd.Series:
        pairs = [
            (local, label) for label, given in (self.labels or {}).get(own, {}).items() for local in as_list(given)
        ]
        if not pairs:
            return column
        codes = label_codes(column, [local for local, _ in pairs])[0]
        return column.astype(object).where(codes < 0, np.array([label for _, label in pairs], object)[codes])

    def check_names(self, name: str) -> None:
        """A misspelt name would leave its column or outcome unmapped."""
        given: list[Mapping[str, Any]] = [self.columns or {}, self.labels or {}]
        tables = all(isinstance(each, Mapping) for each in given)
        if not tables or not all(isinstance(each, Mapping) for each in given[1].values()):
            raise InputError(
                f"For the upstream '{name}', `columns` maps names, and `labels` has a map for each column."
            )
        if self.source.transparent and self.fitted:
            known = self.source.names
            if unknown := [own for each in given for own in each if own not in known]:
                raise InputError(f"The upstream '{name}' has no '{unknown[0]}' to map.{suggestion(unknown[0], known)}")

    def rows(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Its inputs, under its names and labels."""
        own = self.own_columns(name)
        local = [self.local(column) for column in own]
        try:
            rows = select(table, dict.fromkeys(local), f"The upstream '{name}'")[local].set_axis(own, axis=1)
        except InputError as error:
            raise InputError(f"{error} If names differ, map them in the upstream's `columns`.") from None
        return rows.assign(**{each: self.relabelled(each, rows[each]) for each in self.labels or () if each in rows})

    def storable(self) -> Upstream:
        described = Foreign(getattr(self.model, "__name__", type(self.model).__name__))
        return self if self.source.transparent else replace(self, model=described)


def as_upstreams(given: Mapping[str, Any] | None) -> dict[str, Upstream]:
    if not isinstance(given or {}, Mapping):
        raise InputError("upstream must be a dict from names to models.")
    return {str(name): each if isinstance(each, Upstream) else Upstream(each) for name, each in (given or {}).items()}
