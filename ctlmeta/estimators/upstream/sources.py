"""One face for every sort of upstream: a ctlmeta model, a published score, a scikit-learn model or a function."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
lazy from sklearn.base import clone
lazy from sklearn.utils.validation import NotFittedError, check_is_fitted

from ctlmeta.data.columns.values import label_codes
from ctlmeta.data.targets.kinds import nameless
from ctlmeta.data.targets.target import Target, outcome_columns
from ctlmeta.errors import InputError, listing
from ctlmeta.estimators.base import Estimator
from ctlmeta.estimators.upstream.readings import Local, Reading, as_logits, find_reading
from ctlmeta.estimators.upstream.risk_score import RiskScore


class Signals(NamedTuple):
    """What an upstream model says about each row."""

    context: np.ndarray | None  # (rows, ...), read by the encoder
    scores: np.ndarray | None  # (rows, outputs): predictions in their own units, or logits


@dataclass(frozen=True)
class Source:
    """A model, with the output that is wanted of it. Every `rows` has its columns, under its names."""

    transparent: ClassVar[bool] = False  # it names its columns and outcomes, and a model file can hold it

    model: Any
    output: str
    reading: Reading | None = None

    @staticmethod
    def of(model: Any, output: str, reading: Reading | None) -> Source:
        other = Learner if hasattr(model, "fit") else Function
        sort = Native if isinstance(model, Estimator) else Published if isinstance(model, RiskScore) else other
        return sort(model, output, reading)

    @property
    def fitted(self) -> bool:
        return True

    @property
    def supervised(self) -> bool:
        return hasattr(self.model, "predict")

    @property
    def stands_alone(self) -> bool:
        """Whether it gives predictions as it is, without any local row."""
        return self.transparent

    @property
    def columns(self) -> list[str] | None:
        """Its inputs, if it knows them."""
        known = getattr(self.model, "feature_names_in_", None)
        return None if known is None else list(known)

    @property
    def names(self) -> list[str]:
        """Those that a transparent one may have mapped."""
        inputs = [name for target in self.targets for name in target.input_columns]
        return [*(self.columns or ()), *outcome_columns(self.targets), *inputs]

    @property
    def targets(self) -> Sequence[Target]:
        """Another library's model is taken to predict one nameless target."""
        if not (self.supervised or self.output == "predictions"):
            return ()
        return [nameless(tuple(np.ravel(getattr(self.model, "classes_", ())).tolist()))]

    def arguments(self, rows: pd.DataFrame) -> Any:
        return rows

    def adapted(self, rows: pd.DataFrame, local: Local, name: str) -> dict[str, Any]:
        """The fields of its `Upstream` that follow from the training rows."""
        if self.fitted:
            return {}
        return {"model": clone(self.model).fit(rows)}

    def signals(self, rows: pd.DataFrame, name: str) -> Signals:
        raise NotImplementedError

    def places(self, own: Target, labels: pd.Series) -> np.ndarray:
        """Where each local label is among those of its `own` target, or −1."""
        return label_codes(labels, own.labels)[0]

    def lacks(self, horizons: Sequence[float]) -> str:
        """Why it gives no risks at these times, where its target cannot say."""
        return ""

    def describe(self, use: str) -> str:
        """Ends the sentence "The upstream …", in which `use` says what it counts as."""
        return f"{use}."


class Native(Source):
    transparent = True

    @property
    def fitted(self) -> bool:
        return self.model.__sklearn_is_fitted__()

    @property
    def columns(self) -> list[str] | None:
        """Its signals are rates, which need no exposure."""
        if not self.fitted:
            return None
        roles = self.model.roles_
        return [column for column in self.model.input_columns_ if roles.get(column) != "exposure"]

    @property
    def names(self) -> list[str]:
        return [*self.model.origin_.columns, *super().names]

    @property
    def targets(self) -> Sequence[Target]:
        return getattr(self.model, "targets_", ())

    def signals(self, rows: pd.DataFrame, name: str) -> Signals:
        return self.model.signals(rows, self.output, name)

    def describe(self, use: str) -> str:
        return f"was fitted to {self.model.origin_.rows:,} rows and {use}."


class Published(Source):
    transparent = True
    model: RiskScore

    @property
    def columns(self) -> list[str]:
        return self.model.columns

    @property
    def targets(self) -> Sequence[Target]:
        return [self.model.outcome]

    def adapted(self, rows: pd.DataFrame, local: Local, name: str) -> dict[str, Any]:
        if self.output not in ("auto", "predictions"):
            raise InputError(f"The upstream '{name}' is a published score: it has predictions, not {self.output}.")
        return {"model": self.model.adapted(rows, local.people)}

    def signals(self, rows: pd.DataFrame, name: str) -> Signals:
        return Signals(None, self.model.linear_predictor(rows)[:, None])

    def places(self, own: Target, labels: pd.Series) -> np.ndarray:
        return self.model.happened(labels) if own.labels else super().places(own, labels)

    def lacks(self, horizons: Sequence[float]) -> str:
        if not (stated := self.model.survival or ()) and self.model.outcome.family.latent:
            return "it has no baseline `survival`, and so gives no risks"
        if set(horizons) <= set(stated):
            return ""
        return f"it gives its baseline survival at {listing(stated)} only; choose the horizon among those"

    def describe(self, use: str) -> str:
        kept = "The model also keeps each term's mean in the training rows, for gaps"
        others = [label for labels in (self.model.others or {}).values() for label in labels]
        kept += f", and the labels there that no term names: {listing(others, len(others))}" if others else ""
        return f"is a published score and {use}. {self.model.equation} {kept}."


class Learner(Source):
    """A scikit-learn predictor or transformer."""

    @property
    def fitted(self) -> bool:
        try:
            check_is_fitted(self.model)
        except NotFittedError:
            return False
        return True

    @property
    def stands_alone(self) -> bool:
        # A classifier without probabilities gives labels, which are no scores.
        scored = hasattr(self.model, "predict_proba") or not hasattr(self.model, "classes_")
        return self._predicts and self.fitted and scored

    @property
    def _predicts(self) -> bool:
        return self.supervised and (self.output == "predictions" or not hasattr(self.model, "transform"))

    def arguments(self, rows: pd.DataFrame) -> Any:
        return rows.to_numpy() if self.columns is None and self.fitted else rows

    def signals(self, rows: pd.DataFrame, name: str) -> Signals:
        model, given = self.model, self.arguments(rows)
        if hasattr(model, "predict_proba"):
            return Signals(None, as_logits(_dense(model.predict_proba(given), name, len(rows))))
        if self._predicts:
            return Signals(None, _dense(model.predict(given), name, len(rows)))
        return Signals(_dense(model.transform(given), name, len(rows)), None)


class Function(Source):
    """It cannot say what it gives, so the training rows do."""

    @property
    def targets(self) -> Sequence[Target]:
        if not self.reading:
            return super().targets
        return [self.reading.target] if self.reading.target else []

    def arguments(self, rows: pd.DataFrame) -> Any:
        return rows.to_numpy(float) if self.columns is None else rows

    def adapted(self, rows: pd.DataFrame, local: Local, name: str) -> dict[str, Any]:
        if not local.targets or self.output not in ("auto", "predictions"):
            return {"reading": None}
        return {"reading": find_reading(self._values(rows, name), local, self.output != "auto")}

    def signals(self, rows: pd.DataFrame, name: str) -> Signals:
        values, predicting = self._values(rows, name), self.output == "predictions"
        if not self.reading:
            return Signals(None, values) if predicting else Signals(values, None)
        return Signals(None if predicting or self.reading.target else values, self.reading.scores(values))

    def describe(self, use: str) -> str:
        own_scale = self.reading and not self.reading.target
        return "is used as a score, whose scale was fitted to these rows." if own_scale else super().describe(use)

    def _values(self, rows: pd.DataFrame, name: str) -> np.ndarray:
        return _dense(self.model(self.arguments(rows)), name, len(rows))


def _dense(values: Any, name: str, rows: int) -> np.ndarray:
    values = np.asarray(values.toarray() if hasattr(values, "toarray") else values, float)
    if values.shape[:1] != (rows,):
        raise InputError(f"The upstream '{name}' gave shape {values.shape} for {rows:,} rows. It must give one each.")
    return values[:, None] if values.ndim == 1 else values
