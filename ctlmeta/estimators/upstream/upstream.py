"""Frozen upstream models, whose outputs become context."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.families import Bernoulli, Categorical
from ctlmeta.data.columns.roles import as_list, select, spelt_in
from ctlmeta.data.columns.values import label_codes
from ctlmeta.data.targets.kinds import nameless
from ctlmeta.data.targets.target import Target, outcome_columns
from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.estimators.base import Estimator

OUTPUTS = ("auto", "subtypes", "coefficients", "networks", "predictions")


class Signals(NamedTuple):
    """What an upstream model says about each row."""

    context: np.ndarray | None  # (rows, ...), read by the encoder
    scores: np.ndarray | None  # (rows, outputs): predictions in their own units, or logits


@dataclass(frozen=True)
class Foreign:
    """Stands in a model file for an upstream that is not a ctlmeta model, and so cannot be saved."""

    description: str


@dataclass(frozen=True, eq=False)
class Upstream:
    """An upstream model, with how to read it. A bare model in `upstream=` means `Upstream(model)`.

    Parameters
    ----------
    model
        A ctlmeta model, a fitted scikit-learn transformer or predictor, or a function from an array
        (rows, inputs) to an array with a row for each. An unfitted `ContextualNetwork` or transformer is
        fitted to the training rows.
    output : {"auto", "subtypes", "coefficients", "networks", "predictions"}
        "auto" takes a CTL model's subtypes and predictions, a network model's networks, a predictor's
        predictions, and what a transformer or function returns.
    columns : dict, optional
        From the upstream's names for columns and targets to the local names, where they differ.
    inputs : list, optional
        The columns to pass, in order, to a model that does not know their names.
    labels : dict, optional
        For a column or target under the upstream's name: from each of its labels to the local one, or several.
    """

    model: Any
    output: str = "auto"
    columns: Mapping[str, str] | None = None
    inputs: Sequence[str] | None = None
    labels: Mapping[str, Mapping[Any, Any]] | None = None

    @property
    def native(self) -> bool:
        return isinstance(self.model, Estimator)

    @property
    def fitted(self) -> bool:
        if self.native or not hasattr(self.model, "fit"):
            return not self.native or self.model.__sklearn_is_fitted__()
        from sklearn.utils.validation import NotFittedError, check_is_fitted

        try:
            check_is_fitted(self.model)
        except NotFittedError:
            return False
        return True

    @property
    def supervised(self) -> bool:
        return hasattr(self.model, "predict")

    @property
    def knows_columns(self) -> bool:
        return self.fitted if self.native else self.inputs is not None or hasattr(self.model, "feature_names_in_")

    def local(self, name: str) -> str:
        return (self.columns or {}).get(name, name)

    def own_columns(self, name: str) -> list[str]:
        """The inputs, under the upstream's names."""
        if self.native:
            # Its signals are rates, which need no exposure.
            roles = self.model.roles_
            return [column for column in self.model.input_columns_ if roles.get(column) != "exposure"]
        known = self.inputs if self.inputs is not None else getattr(self.model, "feature_names_in_", None)
        if known is None:
            raise InputError(f"The upstream '{name}' does not know its columns. Pass Upstream(model, inputs=[...]).")
        return list(known)

    def renamed(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table under the upstream's names and labels."""
        named = {*(self.columns or ()), *(self.labels or ()), *outcome_columns(self.targets)}
        found = {own: table[local] for own in named for local in spelt_in(table, [self.local(own)])}
        return table.assign(**{own: self.relabelled(own, column) for own, column in found.items()})

    def ready(self, name: str, table: pd.DataFrame) -> "Upstream":
        """Checked, and fitted to these rows if it is unsupervised and was not fitted yet."""
        if self.output not in OUTPUTS:
            raise InputError(f"The output of upstream '{name}' must be one of {listing(OUTPUTS)}, not '{self.output}'.")
        if not (callable(self.model) or hasattr(self.model, "fit")):
            raise InputError(f"The upstream '{name}' is no model or function. For a model file, pass load(path).")
        self._check_names(name)
        if self.fitted:
            return self
        if self.supervised:
            raise InputError(f"The upstream '{name}' is not fitted. Fit it on its own rows first.")
        from sklearn.base import clone

        rows = self.renamed(table) if self.native else self.arguments(name, table)
        return replace(self, model=clone(self.model).fit(rows))

    def signals(self, name: str, table: pd.DataFrame) -> Signals:
        rows, model = self.arguments(name, table), self.model
        if self.native:
            return model.signals(rows, self.output, name)
        if not hasattr(model, "fit"):
            values = _dense(model(rows), name, len(table))
            return Signals(None, values) if self.output == "predictions" else Signals(values, None)
        if hasattr(model, "predict_proba"):
            return Signals(None, as_logits(_dense(model.predict_proba(rows), name, len(table))))
        if self.supervised and not (hasattr(model, "transform") and self.output != "predictions"):
            return Signals(None, _dense(model.predict(rows), name, len(table)))
        return Signals(_dense(model.transform(rows), name, len(table)), None)

    @property
    def targets(self) -> Sequence[Target]:
        """Another library's model is taken to predict one nameless target."""
        if self.native:
            return getattr(self.model, "targets_", ())
        if not (self.supervised or self.output == "predictions"):
            return ()
        return [nameless(tuple(np.ravel(getattr(self.model, "classes_", ())).tolist()))]

    def relabelled(self, own: str, column: pd.Series) -> pd.Series:
        pairs = [
            (local, label) for label, given in (self.labels or {}).get(own, {}).items() for local in as_list(given)
        ]
        if not pairs:
            return column
        codes = label_codes(column, [local for local, _ in pairs])[0]
        return column.astype(object).where(codes < 0, np.array([label for _, label in pairs], object)[codes])

    def _check_names(self, name: str) -> None:
        """A misspelt name would leave its column or outcome unmapped."""
        given: list[Mapping[str, Any]] = [self.columns or {}, self.labels or {}]
        tables = all(isinstance(each, Mapping) for each in given)
        if not tables or not all(isinstance(each, Mapping) for each in given[1].values()):
            raise InputError(
                f"For the upstream '{name}', `columns` maps names, and `labels` has a map for each column."
            )
        if self.native and self.fitted:
            known = [*self.model.origin_.columns, *self.own_columns(name), *outcome_columns(self.targets)]
            if unknown := [own for each in given for own in each if own not in known]:
                raise InputError(f"The upstream '{name}' has no '{unknown[0]}' to map.{suggestion(unknown[0], known)}")

    def arguments(self, name: str, table: pd.DataFrame) -> Any:
        own = self.own_columns(name)
        local = [self.local(column) for column in own]
        try:
            rows = select(table, dict.fromkeys(local), f"The upstream '{name}'")[local].set_axis(own, axis=1)
        except InputError as error:
            raise InputError(f"{error} If names differ, map them in the upstream's `columns`.") from None
        rows = rows.assign(**{each: self.relabelled(each, rows[each]) for each in self.labels or () if each in rows})
        if self.native or hasattr(self.model, "feature_names_in_") or not self.fitted:
            return rows
        return rows.to_numpy() if hasattr(self.model, "fit") else rows.to_numpy(float)

    def storable(self) -> "Upstream":
        described = Foreign(getattr(self.model, "__name__", type(self.model).__name__))
        return self if self.native else replace(self, model=described)


def as_upstreams(given: Mapping[str, Any] | None) -> dict[str, Upstream]:
    if not isinstance(given or {}, Mapping):
        raise InputError("upstream must be a dict from names to models.")
    return {str(name): each if isinstance(each, Upstream) else Upstream(each) for name, each in (given or {}).items()}


def as_logits(probabilities: np.ndarray) -> np.ndarray:
    """One column for two classes, and one for each of more."""
    classes = probabilities.shape[1]
    return Categorical(classes).link({}, probabilities) if classes > 2 else Bernoulli().link({}, probabilities[:, -1:])


def _dense(values: Any, name: str, rows: int) -> np.ndarray:
    values = np.asarray(values.toarray() if hasattr(values, "toarray") else values, float)
    if values.shape[:1] != (rows,):
        raise InputError(f"The upstream '{name}' gave shape {values.shape} for {rows:,} rows. It must give one each.")
    return values[:, None] if values.ndim == 1 else values
