"""Predictions in the user's own units and labels, for any estimator with targets."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.data.checks.codes import Suspect, labelled_suspects, new_suspects, outcome_suspects
from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.arrays import holds_arrays
from ctlmeta.data.columns.persons import held_by_few
from ctlmeta.data.columns.roles import find_columns, loose
from ctlmeta.data.columns.values import label_key, numeric_block, present
from ctlmeta.data.targets.ranges import declared_ranges
from ctlmeta.data.targets.target import Sample, Target, as_targets, fit_targets, heads_of, is_categorical
from ctlmeta.errors import InputError, warn
from ctlmeta.estimators.base import Estimator
from ctlmeta.estimators.conformal import Conformal
from ctlmeta.options import SupervisedOptions, check_level

if TYPE_CHECKING:
    from sklearn.utils import Tags


_YES_OR_NO = {"0", "1", "2", "yes", "no", "y", "n", "true", "false"}  # as labels, these say nothing about anyone


class Forecast(NamedTuple):
    """Both are (rows, outputs), in standard scores or probabilities."""

    mean: np.ndarray
    variance: np.ndarray  # beyond that of the held-out residuals


class Supervised(Estimator, SupervisedOptions):
    """Subclasses give `_forecast`, and a `state_` with `targets` and their `intervals`."""

    def predict(self, X: Any) -> np.ndarray:
        """Values or labels: (rows,) for one target, (rows, targets) for several."""
        return self._points(self._forecast(self._table(X)))

    def predict_table(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """The id, then `TARGET_pred` with `TARGET_lower` and `_upper`, or with `TARGET_prob_LABEL`."""
        table = self._table(X)
        return self._tabulate(table, self._forecast(table), level)

    @property
    def targets_(self) -> tuple[Target, ...]:
        return self.state_.targets

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _forecast(self, table: pd.DataFrame) -> Forecast:
        raise NotImplementedError

    def _categorical_targets(self, table: pd.DataFrame, targets: pd.DataFrame) -> list[str]:
        declared = self._categorical(table, list(targets))
        numeric = find_columns(self.continuous, [*table.columns, *targets], "continuous")
        return [n for n in targets if n in declared or (n not in numeric and is_categorical(targets[n]))]

    def _outcomes(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """The outcomes to fit, without the missing codes."""
        outcomes = as_targets(y, table)
        self._check_missing(list(outcomes))
        return self._blanked(outcomes)

    def _suspects(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> Iterator[Suspect]:
        yield from super()._suspects(table, outcomes)
        yield from labelled_suspects(outcomes, list(outcomes))
        yield from outcome_suspects(outcomes)

    def _fit_targets(
        self, table: pd.DataFrame, outcomes: pd.DataFrame, people: np.ndarray, reference: np.ndarray | None = None
    ) -> tuple[tuple[Target, ...], np.ndarray]:
        """The targets, and the score columns to fit, with NaN where unknown."""
        sample = Sample(people, lambda: self._plain_inputs(table, list(outcomes)), reference)
        targets = fit_targets(
            outcomes, self._categorical_targets(table, outcomes), sample, self._ranges(table, outcomes)
        )
        scores, self._disclosures = [target.encode(outcomes[target.name]) for target in targets], ()
        for target, own in zip(targets, scores, strict=True):
            if not _tells_of_few(own, people):
                continue
            # Slopes would be a portrait of those one or two people.
            reason = f"Fewer than {LEAST_PEOPLE} people differ from the rest in '{target.name}'"
            warn(f"{reason}, so everyone gets the same prediction.")
            own += np.nanmean(own, axis=0) - own
            if (
                not {loose(label_key(value)) for value in present(outcomes[target.name]).dropna().unique()}
                <= _YES_OR_NO
            ):
                self._disclosures += (reason,)
        return targets, np.hstack(scores)

    def _plain_inputs(self, table: pd.DataFrame, targets: list[str]) -> np.ndarray:
        columns = self._read_columns(table, targets)
        names, values = numeric_block(table, columns)
        text = [
            name for name in set(columns) - set(names) if not holds_arrays(table[name]) and table[name].nunique() < 20
        ]
        return np.hstack([values, *(pd.get_dummies(table[name]).to_numpy(float) for name in text)])

    def _ranges(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> dict[str, Any]:
        return declared_ranges(self.bounds, outcomes, list(table))

    def _check_outcomes(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> None:
        """As `_check_rows`, for outcomes that are to be compared with predictions."""
        self._refuse_suspects(labelled_suspects(outcomes, list(outcomes)))
        people = self._persons_in(table).people
        for target in self.targets_:
            if target.scale and not target.labels:
                values = target.observed(outcomes[target.name])
                self._refuse_suspects(new_suspects([target.name], values, target.scaling, people))
                refuse_other_units([target.name], values, target.scaling, self.same_units)

    def _observed(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Outcomes given after the fit, as the fitted targets."""
        outcomes = self._as_fitted(table, self._given(table, y))
        self._check_outcomes(table, outcomes)
        return outcomes

    def _as_fitted(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
        return outcomes

    def _given(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Outcomes given after the fit, under the fitted targets' names."""
        given, names = as_targets(y, table), [target.name for target in self.targets_]
        if set(names) <= set(given):
            return self._blanked(given[names])
        if given.shape[1] != len(names):
            raise InputError(f"y has {given.shape[1]} columns, but the model has {len(names)} targets.")
        return self._blanked(given.set_axis(names, axis=1))

    def _means(self, forecast: Forecast) -> list[np.ndarray]:
        """Expected values or probabilities of each target, (rows, width)."""
        pairs = zip(self.targets_, heads_of(self.targets_), strict=True)
        return [target.bounded(target.decode(forecast.mean[:, head.columns])) for target, head in pairs]

    def _columns(self, forecast: Forecast) -> list[np.ndarray]:
        return [
            target.classes()[target.probabilities(means).argmax(axis=1)] if target.labels else means[:, 0]
            for target, means in zip(self.targets_, self._means(forecast), strict=True)
        ]

    def _points(self, forecast: Forecast) -> np.ndarray:
        columns = self._columns(forecast)
        if len(columns) == 1:
            return columns[0]
        alike = len({column.dtype.kind for column in columns}) == 1
        return np.column_stack([column if alike else column.astype(object) for column in columns])

    def _bounds(self, forecast: Forecast, level: float) -> dict[str, np.ndarray]:
        """(rows, 2) for each continuous target."""
        check_level(level)
        bounds = {}
        intervals: tuple[Conformal | None, ...] = self.state_.intervals
        for target, head, conformal in zip(self.targets_, heads_of(self.targets_), intervals, strict=True):
            if conformal and not target.labels:
                scores = conformal.bounds(forecast.mean[:, head.start], forecast.variance[:, head.start], level)
                bounds[target.name] = target.bounded(target.decode(scores))
        return bounds

    def _tabulate(self, table: pd.DataFrame, forecast: Forecast, level: float) -> pd.DataFrame:
        ids = self._id_columns(table)
        result, bounds = {name: table[name].array for name in ids}, self._bounds(forecast, level)
        for target, point, means in zip(self.targets_, self._columns(forecast), self._means(forecast), strict=True):
            suffixes = [f"prob_{label}" for label in target.labels] or ["lower", "upper"]
            values = target.probabilities(means) if target.labels else bounds[target.name]
            result[f"{target.name}_pred"] = point
            result |= {f"{target.name}_{suffix}": column for suffix, column in zip(suffixes, values.T, strict=True)}
        return pd.DataFrame(result, index=table.index)

    def _target_facts(self) -> dict[str, Any]:
        return {target.name: list(target.labels) or "continuous" for target in self.targets_}


def _tells_of_few(observed: np.ndarray, people: np.ndarray) -> bool:
    """Whether some column of an outcome varies, but only in one or two people."""
    usual = np.nanquantile(observed, 0.5, axis=0, method="lower")
    differing = (observed < usual) | (observed > usual)
    return bool((held_by_few(differing, people) & differing.any(axis=0)).any())
