"""Frozen upstream models, whose outputs become context."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from ctlmeta.data.roles import select
from ctlmeta.data.targets import Target
from ctlmeta.errors import InputError, listing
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
    """

    model: Any
    output: str = "auto"
    columns: Mapping[str, str] | None = None
    inputs: Sequence[str] | None = None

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

    def local(self, name: str) -> str:
        return (self.columns or {}).get(name, name)

    def own_columns(self, name: str) -> list[str]:
        """The inputs, under the upstream's names."""
        if self.native:
            return self.model.input_columns_
        known = self.inputs if self.inputs is not None else getattr(self.model, "feature_names_in_", None)
        if known is None:
            raise InputError(f"The upstream '{name}' does not know its columns. Pass Upstream(model, inputs=[...]).")
        return list(known)

    def renamed(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table under the upstream's names."""
        mapping = {own: local for own, local in (self.columns or {}).items() if local in table}
        return table.assign(**{own: table[local] for own, local in mapping.items()})

    def ready(self, name: str, table: pd.DataFrame) -> "Upstream":
        """Checked, and fitted to these rows if it is unsupervised and was not fitted yet."""
        if self.output not in OUTPUTS:
            raise InputError(f"The output of upstream '{name}' must be one of {listing(OUTPUTS)}, not '{self.output}'.")
        if not (callable(self.model) or hasattr(self.model, "fit")):
            raise InputError(f"The upstream '{name}' is no model or function. For a model file, pass load(path).")
        if self.fitted:
            return self
        if self.supervised:
            raise InputError(f"The upstream '{name}' is not fitted. Fit it on its own rows first.")
        from sklearn.base import clone

        rows = self.renamed(table) if self.native else self._arguments(name, table)
        return replace(self, model=clone(self.model).fit(rows))

    def signals(self, name: str, table: pd.DataFrame) -> Signals:
        rows, model = self._arguments(name, table), self.model
        if self.native:
            return model._signals(rows, self.output, name)
        if not hasattr(model, "fit"):
            values = _dense(model(rows), name, len(table))
            return Signals(None, values) if self.output == "predictions" else Signals(values, None)
        if hasattr(model, "predict_proba"):
            return Signals(None, as_logits(_dense(model.predict_proba(rows), name, len(table))))
        if self.supervised and not (hasattr(model, "transform") and self.output != "predictions"):
            return Signals(None, _dense(model.predict(rows), name, len(table)))
        return Signals(_dense(model.transform(rows), name, len(table)), None)

    def matches(self, target: Target) -> list[int]:
        """The score columns that may predict this very target, one for each of its own. The fit decides."""
        if not self.native:
            labels = tuple(np.ravel(getattr(self.model, "classes_", ())).tolist())
            return list(range(target.width)) if labels == target.labels else []
        start, own_targets = 0, getattr(self.model, "targets_", ())
        for own in own_targets:
            unnamed = len(own_targets) == 1 and "y" in (own.name, target.name)
            if (self.local(own.name) == target.name or unnamed) and own.labels == target.labels:
                return list(range(start, start + own.width))
            start += own.width
        return []

    def saw(self, table: pd.DataFrame) -> bool:
        """Whether a supervised ctlmeta model was fitted to this very table.

        A model file holds no rows, so this compares the inputs' means. It cannot see a partial overlap.
        """
        if not (self.native and self.supervised and self.fitted):
            return False
        state, own = self.model.state_, self.renamed(table)
        if self.model.method == "zeroshot":
            inputs, own = state.measures.post, state.measures.extended(own)
        else:
            inputs, outcomes = state.predictor.predictors, own.filter([target.name for target in state.targets])
            own = own[outcomes.notna().any(axis=1)] if outcomes.notna().any(axis=None) else own
        scores = inputs.scaling.standardize(inputs.values(own))[0]
        return bool(np.median(abs(np.nan_to_num(scores).sum(axis=0))) < 1e-6 and np.isfinite(scores).any())

    def _arguments(self, name: str, table: pd.DataFrame) -> Any:
        own = self.own_columns(name)
        local = [self.local(column) for column in own]
        rows = select(table, dict.fromkeys(local), f"The upstream '{name}'")[local].set_axis(own, axis=1)
        if self.native or hasattr(self.model, "feature_names_in_") or not self.fitted:
            return rows
        return rows.to_numpy() if hasattr(self.model, "fit") else rows.to_numpy(float)

    def _saved_fields(self) -> dict[str, Any]:
        described = Foreign(getattr(self.model, "__name__", type(self.model).__name__))
        return vars(self) | {"model": self.model if self.native else described}


def as_upstreams(given: Mapping[str, Any] | None) -> dict[str, Upstream]:
    if not isinstance(given or {}, Mapping):
        raise InputError("upstream must be a dict from names to models.")
    return {str(name): each if isinstance(each, Upstream) else Upstream(each) for name, each in (given or {}).items()}


def as_logits(probabilities: np.ndarray) -> np.ndarray:
    """One column for two classes, and one for each of more."""
    kept = probabilities.clip(1e-3, 1 - 1e-3)
    return logit(kept[:, -1:]) if kept.shape[1] <= 2 else np.log(kept) - np.log(kept).mean(axis=1, keepdims=True)


def _dense(values: Any, name: str, rows: int) -> np.ndarray:
    values = np.asarray(values.toarray() if hasattr(values, "toarray") else values, float)
    if values.shape[:1] != (rows,):
        raise InputError(f"The upstream '{name}' gave shape {values.shape} for {rows:,} rows. It must give one each.")
    return values[:, None] if values.ndim == 1 else values
