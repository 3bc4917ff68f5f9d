"""The regressors, classifiers and survival estimators: models whose targets are all of one kind, for scikit-learn."""

from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from ctlmeta.core.censoring import concordance
from ctlmeta.data.columns.roles import as_list
from ctlmeta.data.columns.values import label_codes
from ctlmeta.data.targets.classes import Classes, Labelled
from ctlmeta.data.targets.count import Count
from ctlmeta.data.targets.events import Event, declared_events, time_and_event
from ctlmeta.data.targets.given import as_targets, refuse_other_order
from ctlmeta.data.targets.kinds import KINDS, Kind
from ctlmeta.data.targets.number import Number
from ctlmeta.data.targets.scale import Scale
from ctlmeta.data.targets.target import Predicted, Target, outcome_columns
from ctlmeta.data.targets.time import Time
from ctlmeta.errors import InputError, listing
from ctlmeta.estimators.ctl.estimator import CTLModel
from ctlmeta.estimators.supervised import Supervised, one_or_all
from ctlmeta.estimators.zeroshot.estimator import ZeroShotModel
from ctlmeta.options import SupervisedOptions, check_level


class OneKind(Supervised):
    """Its targets are of the first of `kinds`, unless an option declares another of them."""

    kinds: ClassVar[tuple[Kind, ...]]
    role: ClassVar[str]  # in words

    def _kind(self, declared: Kind | None, column: pd.Series) -> Kind:
        return declared if declared in self.kinds else self.kinds[0]

    def check_options(self) -> None:
        super().check_options()
        # `categorical` names inputs too.
        for option in (kind.option for kind in KINDS if kind not in (*self.kinds, Classes)):
            if as_list(getattr(self, option)):
                raise InputError(f"{option} has no effect in {self.role}. Leave it out, or use another estimator.")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², accuracy or concordance over the rows where a target is known, averaged over targets."""
        refuse_other_order(X, y=y, sample_weight=sample_weight)
        table = self.read(X)
        outcomes, weights = (
            self.read_outcomes(table, y),
            np.ones(len(table)) if sample_weight is None else sample_weight,
        )
        each = (self._score(target, own, outcomes, np.asarray(weights)) for target, own in self.predicted(table))
        return float(np.mean(list(each)))

    def _score(self, target: Target, own: Predicted, outcomes: pd.DataFrame, weights: np.ndarray) -> float:
        raise NotImplementedError


class Regressor(RegressorMixin, OneKind):
    score = OneKind.score
    kinds, role = (Number, Count), "a regressor, whose targets are numbers or counts"

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Prediction intervals: (rows, 2) for one target, (rows, targets, 2) for several."""
        check_level(level)
        bounds = [target.interval(own, level) for target, own in self.predicted(self.read(X))]
        return bounds[0] if len(bounds) == 1 else np.stack(bounds, axis=1)

    def _score(self, target: Target, own: Predicted, outcomes: pd.DataFrame, weights: np.ndarray) -> float:
        actual, predicted = target.observed(outcomes)[:, 0], target.point(own)
        known = ~np.isnan(actual + predicted)
        return r2_score(actual[known], predicted[known], sample_weight=weights[known])


class Classifier(ClassifierMixin, OneKind):
    score = OneKind.score
    kinds, role = (Classes, Scale), "a classifier, whose targets are categories"
    targets_: tuple[Labelled, ...]

    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        return one_or_all([target.classes() for target in self.targets_])

    def predict_proba(self, X: Any) -> np.ndarray | list[np.ndarray]:
        """(rows, classes) in the order of `classes_`; a list of those for several targets."""
        return _probabilities(self.predicted(self.read(X)))

    def _score(self, target: Target, own: Predicted, outcomes: pd.DataFrame, weights: np.ndarray) -> float:
        unseen = label_codes(outcomes[target.name], target.labels)[1]
        actual = label_codes(outcomes[target.name], [*target.labels, *unseen])[0]
        predicted, known = target.probabilities(target.expected(own)).argmax(axis=1), actual >= 0
        return accuracy_score(actual[known], predicted[known], sample_weight=weights[known])


class Survival(OneKind):
    """Without `event`, `y` is one time and its event in either order, as in scikit-survival's arrays."""

    kinds, role = (Time,), "a survival estimator, whose targets are times"
    targets_: tuple[Time, ...]

    @property
    def unique_times_(self) -> np.ndarray:
        """The ends of the periods, where the baseline hazard may change. They are not people's times."""
        return np.array(self.targets_[0].ends)

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """For scikit-survival's scorers: a function of time for each row, or its values at `unique_times_`."""
        times = self.unique_times_
        curves = self._survival(self.predicted(self.read(X))[:1], times)
        return np.asarray(curves if return_array else [SurvivalCurve(times, each) for each in curves])

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Likewise, for minus the log of survival."""
        times, curves = self.unique_times_, _cumulative(self.predict_survival_function(X, return_array=True))
        return np.asarray(curves if return_array else [HazardCurve(times, each) for each in curves])

    def named_outcomes(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        given, names = as_targets(y, table), outcome_columns(self.targets_)
        if given.shape[1] == len(names) == 2 and set(given) != set(names):
            given = given[list(time_and_event(given))].set_axis(names, axis=1)
        return super().named_outcomes(table, given)

    def _outcomes(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        outcomes = super()._outcomes(table, y)
        events = declared_events(self._declaring(outcomes).event, [*table.columns, *outcomes])
        if self.event is None and isinstance(y, pd.DataFrame):
            # Only an array vouches for a column called "censored".
            time, event = time_and_event(outcomes)
            Event(event).read(outcomes, time)
        if strays := [
            name for name in outcomes if name not in events and name not in [e.column for e in events.values()]
        ]:
            raise InputError(f"{listing(strays)} is in y, but `event` names it neither as a time nor as an event.")
        return outcomes

    def _declaring(self, outcomes: pd.DataFrame) -> SupervisedOptions:
        if self.event is not None:
            return self
        time, event = time_and_event(outcomes)
        # In scikit-survival's arrays the event comes first and is true, whatever its name.
        pinned = event == outcomes.columns[0] and outcomes[event].dtype.kind == "b" and Event(event).doubtful
        return copy(self).set_params(event={time: Event(event, (True,) * pinned).text})

    def _score(self, target: Target, own: Predicted, outcomes: pd.DataFrame, weights: np.ndarray) -> float:
        time, event = target.observed(outcomes).T
        known = ~np.isnan(time)
        return concordance(weights[None, known], time[known], event[known], target.point(own)[known])[0]


@dataclass(frozen=True, eq=False)
class HazardCurve:
    """One row's cumulative hazard `y` at the times `x`. Call it with any others."""

    x: np.ndarray
    y: np.ndarray

    def __call__(self, times: Any) -> Any:
        return np.interp(times, np.append(0.0, self.x), np.append(0.0, self.y))


class SurvivalCurve(HazardCurve):
    """Here `y` is the chance of no event."""

    def __call__(self, times: Any) -> Any:
        return np.exp(-HazardCurve(self.x, _cumulative(self.y))(times))


class CTLRegressor(Regressor, CTLModel, BaseEstimator):
    """`CTLModel` for numbers and counts."""


class CTLClassifier(Classifier, CTLModel, BaseEstimator):
    """`CTLModel` for categories and ordered scales."""


class CTLSurvival(Survival, CTLModel, BaseEstimator):
    """`CTLModel` for censored times. `predict` is a risk score, higher for earlier events."""


class ZeroShotRegressor(Regressor, ZeroShotModel, BaseEstimator):
    """`ZeroShotModel` for numbers and counts."""


class ZeroShotClassifier(Classifier, ZeroShotModel, BaseEstimator):
    """`ZeroShotModel` for categories and ordered scales."""

    def predict_proba_under(self, X: Any, group: Any) -> np.ndarray | list[np.ndarray]:
        """The probabilities behind `predict_under`."""
        return _probabilities(self.predicted(self.read(X), group))


class ZeroShotSurvival(Survival, ZeroShotModel, BaseEstimator):
    """`ZeroShotModel` for censored times. `predict` is a risk score, higher for earlier events."""

    def idle_options(self) -> dict[str, str]:
        return super().idle_options() | {"outcome": f"in {self.role}"}


def _cumulative(survival: np.ndarray) -> np.ndarray:
    return -np.log(survival.clip(1e-300))


def _probabilities(predicted: list[tuple[Target, Predicted]]) -> np.ndarray | list[np.ndarray]:
    return one_or_all([target.probabilities(target.expected(own)) for target, own in predicted])
