"""From the `y` that a caller gives to targets: their kinds, their checks and their encoded columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE, held_by_few
from ctlmeta.data.checks.codes import (
    Suspect,
    but_censoring,
    labelled_suspects,
    new_suspects,
    outcome_suspects,
    suspects,
)
from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.arrays import holds_arrays
from ctlmeta.data.columns.roles import find_columns, loose, spelt_in
from ctlmeta.data.columns.values import label_key, numeric_block, present
from ctlmeta.data.targets.count import Count
from ctlmeta.data.targets.events import declared_events
from ctlmeta.data.targets.given import as_targets
from ctlmeta.data.targets.kinds import KINDS, Kind, fit_targets, usual_kind
from ctlmeta.data.targets.ranges import declared_ranges
from ctlmeta.data.targets.target import Sample, Target, known_values, outcome_columns
from ctlmeta.data.targets.time import Time
from ctlmeta.errors import InputError, warn
from ctlmeta.estimators.base import Estimator, require_rows
from ctlmeta.options import SupervisedOptions

_YES_OR_NO = {"0", "1", "2", "yes", "no", "y", "n", "true", "false"}  # as labels, these say nothing about anyone


class OutcomeReader(Estimator, SupervisedOptions):
    """Reads outcomes for a fit, and afterwards as the `targets` of its `state_`."""

    @property
    def targets_(self) -> tuple[Target, ...]:
        return self.state_.targets

    @property
    def _exposures(self) -> list[str]:
        return [name for target in self.targets_ for name in target.input_columns]

    def plain_targets(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> tuple[Target, ...]:
        """Each outcome as the kind that an option declares, or else its usual one, with nothing fitted."""
        options, columns = self._declaring(outcomes), [*table.columns, *outcomes]
        declared, events = self._declared(options, columns), declared_events(options.event, columns)
        beside = {event.column for name, event in events.items() if name in outcomes}
        kinds = {name: self._kind(declared.get(name), outcomes[name]) for name in outcomes if name not in beside}
        targets = tuple(kind.plain(outcomes, name, options, columns) for name, kind in kinds.items())
        # A study may declare more outcomes than one fit takes, and their options then wait with them.
        waiting = {kind for name, kind in declared.items() if name not in outcomes}
        self._refuse_idle(targets, None if Time in waiting else self.horizon)
        if self.exposure is not None and Count not in waiting and not any(each.input_columns for each in targets):
            raise InputError("exposure has no effect without a count. Name one with `count`, or leave it out.")
        return targets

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
        for time, event in events.items():
            if event.column in outcomes and time not in outcomes:
                raise InputError(
                    f"'{event.column}' is the event of '{time}', which is no target. "
                    f"Make '{time}' the target, or leave it out of `event`."
                )
        outcomes = _with_columns(outcomes, table, [each.column for name, each in events.items() if name in outcomes])
        self._check_missing(list(outcomes))
        outcomes, columns = self.without_codes(outcomes), [*table.columns, *outcomes]
        declared = self._declared(options := self._declaring(outcomes), columns)
        for name, kind in declared.items():
            if kind.checked_first and name in outcomes:
                kind.plain(outcomes, name, options, columns).observed(outcomes)
            elif kind.checked_first and list(outcomes) == ["y"] and "y" not in [*table.columns, *declared]:
                warn(f"y has no name, so it is not taken for '{name}' in {kind.option}. Pass the named column.")
        return outcomes

    def _never_inputs(self, table: pd.DataFrame, outcomes: Iterable[str]) -> list[str]:
        return [*outcomes, *self._declared_exposures(table)]

    def _other_outcomes(self, table: pd.DataFrame, targets: list[str]) -> list[str]:
        """Times, counts and scales that are declared. One that is no target of this fit is still no default input."""
        columns = [*table.columns, *targets]
        declared = [name for name, kind in self._declared(self, columns).items() if kind.checked_first]
        return [*declared, *(each.column for each in declared_events(self.event, columns).values())]

    def _declared_exposures(self, table: pd.DataFrame) -> list[str]:
        given = self.exposure.values() if isinstance(self.exposure, Mapping) else [self.exposure]
        return list(dict.fromkeys(name for each in given for name in find_columns(each, table, "exposure")))

    def _suspects(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> Iterator[Suspect]:
        yield from super()._suspects(table, outcomes)
        events = declared_events(self._declaring(outcomes).event, [*table.columns, *outcomes]).values()
        unanswered = [*labelled_suspects(outcomes, list(outcomes)), *outcome_suspects(outcomes)]
        yield from but_censoring(unanswered, [each.column for each in events])
        if exposures := self._declared_exposures(table):
            yield from suspects(*numeric_block(table, exposures), self.persons(table).people)
            yield from labelled_suspects(table, exposures)

    def _fit_targets(
        self, table: pd.DataFrame, outcomes: pd.DataFrame, people: np.ndarray, reference: np.ndarray | None = None
    ) -> tuple[tuple[Target, ...], np.ndarray]:
        """The targets, and the score columns to fit, with NaN where unknown."""
        sample = Sample(table, people, lambda: self._plain_inputs(table, list(outcomes)), reference)
        targets = fit_targets(self.plain_targets(table, outcomes), outcomes, sample, self._ranges(table, outcomes))
        scores, self._disclosures = [target.encode(outcomes, table) for target in targets], ()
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
        events = [name for target in self.targets_ for name in target.columns[1:]]
        self._refuse_suspects(but_censoring(labelled_suspects(outcomes, list(outcomes)), events))
        people = self.persons(table).people
        for target in self.targets_:
            values = target.observed(outcomes)  # which refuses what its kind cannot have
            if scaling := target.scaling:
                self._refuse_suspects(new_suspects([target.name], values, scaling, people))
                refuse_other_units([target.name], values, scaling, self.same_units)

    def read_outcomes(self, table: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Outcomes given after the fit, as the fitted targets."""
        outcomes = self._as_fitted(table, self.named_outcomes(table, y))
        self._check_outcomes(table, outcomes)
        return outcomes

    def outcomes_in(self, table: pd.DataFrame, y: Any = None) -> pd.DataFrame | None:
        """`y`, or else those of the model's outcomes that the table holds."""
        names = outcome_columns(self.targets_)
        if y is not None:
            return self.named_outcomes(table, y)
        found = {name: table[column] for name in names for column in spelt_in(table, [name])}
        # A time without its event column says nothing.
        found = {
            name: found[name] for each in self.targets_ if set(each.columns) <= set(found) for name in each.columns
        }
        return pd.DataFrame(found).reindex(columns=names) if found else None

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
