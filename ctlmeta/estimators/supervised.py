"""Predictions in the user's own units and labels, for any estimator with targets."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ctlmeta.core.families import Forecast
from ctlmeta.data.targets.target import Predicted, Target, heads_of
from ctlmeta.data.targets.time import Time
from ctlmeta.errors import InputError
from ctlmeta.estimators.outcomes import OutcomeReader
from ctlmeta.options import check_level

if TYPE_CHECKING:
    from sklearn.utils import Tags


RISK_SCORE = "the risk score"


class Supervised(OutcomeReader):
    """Subclasses give `_forecast`, and a `state_` with `targets` and their families' `aux`."""

    def predict(self, X: Any) -> np.ndarray:
        """Values, labels or, for a time, log relative hazards: (rows,) for one target, (rows, targets) for several."""
        return self._points(self.predicted(self.read(X)))

    def predict_table(self, X: Any, level: float = 0.9, horizon: Any = None) -> pd.DataFrame:
        """The id, then `TARGET_pred` with `TARGET_lower` and `_upper`, `TARGET_prob_LABEL` or `TARGET_risk_TIME`."""
        table = self.read(X)
        return self._tabulate(table, self.predicted(table), level, horizon)

    def predict_survival(self, X: Any, times: Any = None) -> np.ndarray | list[np.ndarray]:
        """The chance of no event by each time, (rows, times); a list of those for several. By default, the horizons."""
        return self._survival(self.predicted(self.read(X)), times)

    def predicted(self, table: pd.DataFrame) -> list[tuple[Target, Predicted]]:
        """Each target with what the model says of it, for rows from `read`."""
        return self._by_target(table, self._forecast(table))

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"outcomes": {target.name: target.facts for target in self.targets_}}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _forecast(self, table: pd.DataFrame) -> Forecast:
        raise NotImplementedError

    def _by_target(self, table: pd.DataFrame, forecast: Forecast) -> list[tuple[Target, Predicted]]:
        each = zip(self.targets_, heads_of(self.targets_), self.state_.aux, strict=True)
        return [(target, Predicted(aux, forecast.of(head.columns), table)) for target, head, aux in each]

    def _points(self, predicted: list[tuple[Target, Predicted]]) -> np.ndarray:
        columns = [target.point(own) for target, own in predicted]
        if len(columns) == 1:
            return columns[0]
        alike = len({column.dtype.kind for column in columns}) == 1
        return np.column_stack([column if alike else column.astype(object) for column in columns])

    def _survival(self, predicted: list[tuple[Target, Predicted]], times: Any) -> np.ndarray | list[np.ndarray]:
        if not (curves := [target.survival(own, times) for target, own in predicted if isinstance(target, Time)]):
            raise InputError("The model has no censored time. Name one with `event`, or use a survival estimator.")
        return one_or_all(curves)

    def _tabulate(
        self, table: pd.DataFrame, predicted: list[tuple[Target, Predicted]], level: float, horizon: Any
    ) -> pd.DataFrame:
        check_level(level)
        self._refuse_idle(self.targets_, horizon)
        result: dict[str, Any] = {name: table[name].array for name in self.id_columns(table)}
        for target, own in predicted:
            columns = {"pred": target.point(own)} | target.at(horizon).details(own, level)
            result |= {f"{target.name}_{suffix}": column for suffix, column in columns.items()}
        return pd.DataFrame(result, index=table.index)

    def _drift_facts(self, inputs: list[str]) -> dict[str, dict[str, float]]:
        """For each time, the z of whatever was found to act differently as follow-up goes on."""
        found = {each.name: each.family.drifting(aux) for each, aux in zip(self.targets_, self.state_.aux, strict=True)}
        return {
            name: {own: float(z) for own, z in zip([RISK_SCORE, *inputs], tests, strict=True) if z}
            for name, tests in found.items()
            if tests is not None
        }

    def _target_facts(self) -> dict[str, Any]:
        return {target.name: list(target.labels) or target.kind for target in self.targets_}


def one_or_all(arrays: list[np.ndarray]) -> np.ndarray | list[np.ndarray]:
    return arrays[0] if len(arrays) == 1 else arrays


def drift_notes(drifting: dict[str, dict[str, float]]) -> Iterator[str]:
    for name, found in drifting.items():
        if not found:
            yield f"For '{name}', a test of each effect over time found nothing against proportional hazards."
            continue
        trends = [
            f"that of {own} {'rises' if z > 0 else 'falls'} (z = {z:.1f})"
            for own, z in sorted(found.items(), key=lambda pair: -abs(pair[1]))
        ]
        yield (
            f"For '{name}', hazards are not proportional. As follow-up goes on, the hazard ratio changes: "
            f"{'; '.join(trends[:6])}. Risks and survival curves allow for that; coefficients are averages over time."
        )
