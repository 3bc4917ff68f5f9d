"""Predictions in the user's own units and labels, for any estimator with targets."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE, held_by_few
from ctlmeta.core.families import Aux
from ctlmeta.data.checks.codes import Suspect, labelled_suspects, new_suspects, outcome_suspects
from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.arrays import holds_arrays
from ctlmeta.data.columns.roles import find_columns, loose
from ctlmeta.data.columns.values import label_key, numeric_block, present
from ctlmeta.data.targets.given import as_targets
from ctlmeta.data.targets.kinds import KINDS, Kind, fit_targets, usual_kind
from ctlmeta.data.targets.ranges import declared_ranges
from ctlmeta.data.targets.target import Sample, Target, heads_of, known_values
from ctlmeta.errors import InputError, warn
from ctlmeta.estimators.base import Estimator, require_rows
from ctlmeta.options import SupervisedOptions, check_level

if TYPE_CHECKING:
    from sklearn.utils import Tags


_YES_OR_NO = {"0", "1", "2", "yes", "no", "y", "n", "true", "false"}  # as labels, these say nothing about anyone


class Forecast(NamedTuple):
    """Both are (rows, outputs), in standard scores or probabilities."""

    mean: np.ndarray
    variance: np.ndarray  # beyond that of the held-out residuals


class Supervised(Estimator, SupervisedOptions):
    """Subclasses give `_forecast`, and a `state_` with `targets` and their families' `aux`."""

    def predict(self, X: Any) -> np.ndarray:
        """Values or labels: (rows,) for one target, (rows, targets) for several."""
        return self._points(self._forecast(self.read(X)))

    def predict_table(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """The id, then `TARGET_pred` with `TARGET_lower` and `_upper`, or with `TARGET_prob_LABEL`."""
        table = self.read(X)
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

    def target_kinds(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> dict[str, Kind]:
        """The kind that an option declares for each outcome, or else its usual one."""
        columns = [*table.columns, *outcomes]
        declared = {
            name: kind
            for kind in KINDS[::-1]
            for name in find_columns(getattr(self, kind.option), columns, kind.option)
        }
        return {name: declared.get(name) or usual_kind(outcomes[name]) for name in outcomes}

    def _outcomes(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """The outcomes to fit, without the missing codes."""
        outcomes = as_targets(y, table)
        self._check_missing(list(outcomes))
        return self.without_codes(outcomes)

    def _suspects(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> Iterator[Suspect]:
        yield from super()._suspects(table, outcomes)
        yield from labelled_suspects(outcomes, list(outcomes))
        yield from outcome_suspects(outcomes)

    def _fit_targets(
        self, table: pd.DataFrame, outcomes: pd.DataFrame, people: np.ndarray, reference: np.ndarray | None = None
    ) -> tuple[tuple[Target, ...], np.ndarray]:
        """The targets, and the score columns to fit, with NaN where unknown."""
        sample = Sample(people, lambda: self._plain_inputs(table, list(outcomes)), reference)
        targets = fit_targets(outcomes, self.target_kinds(table, outcomes), sample, self._ranges(table, outcomes))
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

    def _require_targets(self, targets: tuple[Target, ...], y: np.ndarray) -> np.ndarray:
        """Which values are known, (rows, targets)."""
        known = known_values(targets, y)
        for target, count in zip(targets, known.sum(axis=0), strict=True):
            require_rows(count, f"with a value of '{target.name}'")
        return known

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
        people = self.persons(table).people
        for target in self.targets_:
            if scaling := target.scaling:
                values = target.observed(outcomes[target.name])
                self._refuse_suspects(new_suspects([target.name], values, scaling, people))
                refuse_other_units([target.name], values, scaling, self.same_units)

    def read_outcomes(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Outcomes given after the fit, as the fitted targets."""
        outcomes = self._as_fitted(table, self.named_outcomes(table, y))
        self._check_outcomes(table, outcomes)
        return outcomes

    def _as_fitted(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
        return outcomes

    def named_outcomes(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Outcomes given after the fit, under the fitted targets' names."""
        given, names = as_targets(y, table), [target.name for target in self.targets_]
        if set(names) <= set(given):
            return self.without_codes(given[names])
        if given.shape[1] != len(names):
            raise InputError(f"y has {given.shape[1]} columns, but the model has {len(names)} targets.")
        return self.without_codes(given.set_axis(names, axis=1))

    def _means(self, forecast: Forecast) -> list[np.ndarray]:
        """Expected values or probabilities of each target, (rows, width)."""
        pairs = zip(self.targets_, heads_of(self.targets_), strict=True)
        return [target.bounded(target.decode(forecast.mean[:, head.columns])) for target, head in pairs]

    def _columns(self, forecast: Forecast) -> list[np.ndarray]:
        return [target.point(means) for target, means in zip(self.targets_, self._means(forecast), strict=True)]

    def _points(self, forecast: Forecast) -> np.ndarray:
        columns = self._columns(forecast)
        if len(columns) == 1:
            return columns[0]
        alike = len({column.dtype.kind for column in columns}) == 1
        return np.column_stack([column if alike else column.astype(object) for column in columns])

    def _intervals(self, forecast: Forecast, level: float) -> list[Any]:
        """(rows, 2) for each target, or None where its family has none."""
        check_level(level)
        aux: tuple[Aux, ...] = self.state_.aux
        found = []
        for target, head, own in zip(self.targets_, heads_of(self.targets_), aux, strict=True):
            interval = head.family.interval(
                own, forecast.mean[:, head.columns], forecast.variance[:, head.columns], level
            )
            found.append(None if interval is None else target.bounded(target.decode(interval)))
        return found

    def _tabulate(self, table: pd.DataFrame, forecast: Forecast, level: float) -> pd.DataFrame:
        result: dict[str, Any] = {name: table[name].array for name in self.id_columns(table)}
        each = zip(self.targets_, self._means(forecast), self._intervals(forecast, level), strict=True)
        for target, means, interval in each:
            columns = {"pred": target.point(means)} | target.details(means, interval)
            result |= {f"{target.name}_{suffix}": column for suffix, column in columns.items()}
        return pd.DataFrame(result, index=table.index)

    def _target_facts(self) -> dict[str, Any]:
        return {target.name: list(target.labels) or target.kind for target in self.targets_}


def _tells_of_few(observed: np.ndarray, people: np.ndarray) -> bool:
    """Whether some column of an outcome varies, but only in one or two people."""
    usual = np.nanquantile(observed, 0.5, axis=0, method="lower")
    differing = (observed < usual) | (observed > usual)
    return bool((held_by_few(differing, people) & differing.any(axis=0)).any())
