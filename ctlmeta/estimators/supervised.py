"""Predictions in the user's own units and labels, for any estimator with targets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE, held_by_few
from ctlmeta.core.families import Forecast
from ctlmeta.data.checks.codes import Suspect, labelled_suspects, new_suspects, outcome_suspects
from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.arrays import holds_arrays
from ctlmeta.data.columns.roles import find_columns, loose, spelt_in
from ctlmeta.data.columns.values import label_key, numeric_block, present
from ctlmeta.data.targets.events import declared_events
from ctlmeta.data.targets.given import as_targets
from ctlmeta.data.targets.kinds import KINDS, Kind, fit_targets, usual_kind
from ctlmeta.data.targets.ranges import declared_ranges
from ctlmeta.data.targets.target import Predicted, Sample, Target, heads_of, known_values, outcome_columns
from ctlmeta.data.targets.time import Time
from ctlmeta.errors import InputError, warn
from ctlmeta.estimators.base import Estimator, require_rows
from ctlmeta.options import SupervisedOptions, check_level

if TYPE_CHECKING:
    from sklearn.utils import Tags


RISK_SCORE = "the risk score"
_YES_OR_NO = {"0", "1", "2", "yes", "no", "y", "n", "true", "false"}  # as labels, these say nothing about anyone


class Supervised(Estimator, SupervisedOptions):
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

    @property
    def targets_(self) -> tuple[Target, ...]:
        return self.state_.targets

    @property
    def _exposures(self) -> list[str]:
        return [name for target in self.targets_ for name in target.input_columns]

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _forecast(self, table: pd.DataFrame) -> Forecast:
        raise NotImplementedError

    def plain_targets(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> tuple[Target, ...]:
        """Each outcome as the kind that an option declares, or else its usual one, with nothing fitted."""
        options, columns = self._declaring(outcomes), [*table.columns, *outcomes]
        declared, events = self._declared(options, columns), declared_events(options.event, columns)
        beside = {event.column for name, event in events.items() if name in outcomes}
        kinds = {name: self._kind(declared.get(name), outcomes[name]) for name in outcomes if name not in beside}
        return tuple(kind.plain(outcomes, name, options, columns) for name, kind in kinds.items())

    def _declaring(self, outcomes: pd.DataFrame) -> SupervisedOptions:
        return self

    def _declared(self, options: SupervisedOptions, columns: list[str]) -> dict[str, Kind]:
        named = {kind: find_columns(getattr(options, kind.option), columns, kind.option) for kind in KINDS[::-1]}
        return {name: kind for kind, names in named.items() for name in names}

    def _kind(self, declared: Kind | None, column: pd.Series) -> Kind:
        return declared or usual_kind(column)

    def _outcomes(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """The outcomes to fit, with the event column of each time, and without the missing codes."""
        outcomes = as_targets(y, table)
        events = declared_events(self.event, [*table.columns, *outcomes])
        outcomes = _with_columns(outcomes, table, [each.column for name, each in events.items() if name in outcomes])
        self._check_missing(list(outcomes))
        outcomes, columns = self.without_codes(outcomes), [*table.columns, *outcomes]
        options = self._declaring(outcomes)
        for name, kind in self._declared(options, columns).items():
            if kind.checked_first and name in outcomes:
                kind.plain(outcomes, name, options, columns).observed(outcomes)
        return outcomes

    def _never_inputs(self, table: pd.DataFrame, outcomes: Iterable[str]) -> list[str]:
        """The outcomes' columns, and any exposure."""
        given = self.exposure.values() if isinstance(self.exposure, Mapping) else [self.exposure]
        return [*outcomes, *(name for each in given for name in find_columns(each, table, "exposure"))]

    def _suspects(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> Iterator[Suspect]:
        yield from super()._suspects(table, outcomes)
        yield from labelled_suspects(outcomes, list(outcomes))
        yield from outcome_suspects(outcomes)

    def _fit_targets(
        self, table: pd.DataFrame, outcomes: pd.DataFrame, people: np.ndarray, reference: np.ndarray | None = None
    ) -> tuple[tuple[Target, ...], np.ndarray]:
        """The targets, and the score columns to fit, with NaN where unknown."""
        sample = Sample(table, people, lambda: self._plain_inputs(table, list(outcomes)), reference)
        targets = fit_targets(self.plain_targets(table, outcomes), outcomes, sample, self._ranges(table, outcomes))
        scores, self._disclosures = [target.encode(outcomes, table) for target in targets], ()
        self._refuse_idle(targets, self.horizon)
        for target, encoded in zip(targets, scores, strict=True):
            own = encoded[:, : target.width]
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

    def _refuse_idle(self, targets: Sequence[Target], horizon: Any) -> None:
        if horizon is not None and not any(isinstance(target, Time) for target in targets):
            raise InputError("horizon has no effect without a censored time. Name one with `event`, or leave it out.")
        if self.exposure is not None and not any(target.input_columns for target in targets):
            raise InputError("exposure has no effect without a count. Name one with `count`, or leave it out.")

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
                values = target.observed(outcomes)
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
        given, names = as_targets(y, table), outcome_columns(self.targets_)
        if all(target.name in given for target in self.targets_):
            given = _with_columns(given, table, names)
        if set(names) <= set(given):
            return self.without_codes(given[names])
        if given.shape[1] != len(names):
            raise InputError(f"y has {given.shape[1]} columns, but the model has {len(names)} targets.")
        return self.without_codes(given.set_axis(names, axis=1))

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


def _with_columns(outcomes: pd.DataFrame, table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """An event column may have been left in the table."""
    return outcomes.assign(
        **{name: table[own] for name in names if name not in outcomes for own in spelt_in(table, [name])}
    )


def _tells_of_few(observed: np.ndarray, people: np.ndarray) -> bool:
    """Whether some column of an outcome varies, but only in one or two people."""
    usual = np.nanquantile(observed, 0.5, axis=0, method="lower")
    differing = (observed < usual) | (observed > usual)
    return bool((held_by_few(differing, people) & differing.any(axis=0)).any())
