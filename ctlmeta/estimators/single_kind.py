"""The regressors and classifiers: models whose targets are all of one kind, as scikit-learn's tools expect."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from ctlmeta.data.columns.roles import as_list
from ctlmeta.data.columns.values import label_codes
from ctlmeta.data.targets.classes import Classes
from ctlmeta.data.targets.given import refuse_other_order
from ctlmeta.data.targets.kinds import KINDS, Kind
from ctlmeta.data.targets.number import Number
from ctlmeta.errors import InputError
from ctlmeta.estimators.ctl.estimator import CTLModel
from ctlmeta.estimators.supervised import Forecast, Supervised
from ctlmeta.estimators.zeroshot.estimator import ZeroShotModel


class Regressor(RegressorMixin, Supervised):
    """Every target is a number, unless an option declares it another kind without labels."""

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Prediction intervals: (rows, 2) for one target, (rows, targets, 2) for several."""
        bounds = self._intervals(self._forecast(self.read(X)), level)
        return bounds[0] if len(bounds) == 1 else np.stack(bounds, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over the rows where a target is known, averaged over targets."""
        refuse_other_order(X, y=y, sample_weight=sample_weight)
        table = self.read(X)
        observed, scores = self.read_outcomes(table, y), []
        for target, predicted in zip(self.targets_, self._columns(self._forecast(table)), strict=True):
            actual = target.observed(observed[target.name])[:, 0]
            scores.append(_known_score(r2_score, actual, predicted, ~np.isnan(actual), sample_weight))
        return float(np.mean(scores))

    def target_kinds(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> dict[str, Kind]:
        kinds = super().target_kinds(table, outcomes)
        return {name: Number if kind is Classes else kind for name, kind in kinds.items()}


class Classifier(ClassifierMixin, Supervised):
    """Every target is a category."""

    targets_: tuple[Classes, ...]

    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        return _one_or_all([target.classes() for target in self.targets_])

    def predict_proba(self, X: Any) -> np.ndarray | list[np.ndarray]:
        """(rows, classes) in the order of `classes_`; a list of those for several targets."""
        return self._probabilities(self._forecast(self.read(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy over the rows where a target is known, averaged over targets."""
        refuse_other_order(X, y=y, sample_weight=sample_weight)
        table = self.read(X)
        observed, scores = self.read_outcomes(table, y), []
        for target, means in zip(self.targets_, self._means(self._forecast(table)), strict=True):
            unseen = label_codes(observed[target.name], target.labels)[1]
            actual = label_codes(observed[target.name], [*target.labels, *unseen])[0]
            predicted = target.probabilities(means).argmax(axis=1)
            scores.append(_known_score(accuracy_score, actual, predicted, actual >= 0, sample_weight))
        return float(np.mean(scores))

    def _probabilities(self, forecast: Forecast) -> np.ndarray | list[np.ndarray]:
        return _one_or_all([t.probabilities(m) for t, m in zip(self.targets_, self._means(forecast), strict=True)])

    def target_kinds(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> dict[str, Kind]:
        for option in (kind.option for kind in KINDS if kind is not Classes):
            if as_list(getattr(self, option)):
                raise InputError(
                    f"{option} has no effect in a classifier, whose targets are categories. "
                    "Leave it out, or use a regressor."
                )
        return dict.fromkeys(outcomes, Classes)


class CTLRegressor(Regressor, CTLModel, BaseEstimator):
    """`CTLModel` for numeric targets."""


class CTLClassifier(Classifier, CTLModel, BaseEstimator):
    """`CTLModel` for categorical targets."""


class ZeroShotRegressor(Regressor, ZeroShotModel, BaseEstimator):
    """`ZeroShotModel` for numeric targets."""


class ZeroShotClassifier(Classifier, ZeroShotModel, BaseEstimator):
    """`ZeroShotModel` for categorical targets."""

    def predict_proba_under(self, X: Any, group: Any) -> np.ndarray | list[np.ndarray]:
        """The probabilities behind `predict_under`."""
        return self._probabilities(self._forecast(self.read(X), group))


def _one_or_all(arrays: list[np.ndarray]) -> np.ndarray | list[np.ndarray]:
    return arrays[0] if len(arrays) == 1 else arrays


def _known_score(metric: Any, actual: np.ndarray, predicted: np.ndarray, known: np.ndarray, weights: Any) -> float:
    return metric(
        actual[known], predicted[known], sample_weight=None if weights is None else np.asarray(weights)[known]
    )
