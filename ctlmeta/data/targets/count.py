"""Outcomes that count events."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ctlmeta.core.families import Aux, Family, NegativeBinomial
from ctlmeta.core.families.negative_binomial import MOST_COUNT
from ctlmeta.core.links import LOG, Comparison
from ctlmeta.data.columns.roles import find_column, find_columns, select
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import Label, numbers, row_name
from ctlmeta.data.targets.number import Number
from ctlmeta.data.targets.ranges import Range, refuse_bounds
from ctlmeta.data.targets.target import Predicted, Sample, Sites, Summands, Target, require_values
from ctlmeta.errors import InputError, warn
from ctlmeta.options import SupervisedOptions


@dataclass(frozen=True)
class Count(Target):
    """Fitted as it is, on a log link. Its outliers, missing codes and units are judged as a number's."""

    option = "count"
    checked_first = True

    usual: Scaling | None = None  # of the training values
    exposure: str | None = None  # the column of each row's time at risk. `center` is minus the log of a usual one.

    @classmethod
    def plain(cls, outcomes: pd.DataFrame, name: str, options: SupervisedOptions, columns: list[str]) -> Self:
        given = options.exposure if isinstance(options.exposure, Mapping) else {name: options.exposure}
        own = [column for key, column in given.items() if key == "*" or name in find_columns(key, columns, "exposure")]
        if (exposure := find_column(own[-1] if own else None, columns, "exposure")) == name:
            raise InputError(f"'{name}' cannot be its own exposure. Name the column of each row's time at risk.")
        return cls(name, exposure=exposure)

    def fitted(self, outcomes: pd.DataFrame, sample: Sample, declared: Range | None = None) -> Self:
        counts, sample = self.observed(outcomes), sample._replace(reference=None)
        if self.exposure:
            refuse_bounds(self.name, declared, "a count with an exposure")
            return self._fitted_to_rates(counts, sample)
        number = Number(self.name).fitted(outcomes, sample, declared or (0, np.inf))
        if not number.scale:
            warn(f"'{self.name}' is {number.center:g} in every row, so that is what is predicted.")
            return replace(self, floor=number.center, ceiling=number.center)
        low, high = number.decode(np.array(number.limits)).tolist()
        floor = float(np.ceil(max(number.floor or 0, 0)))
        ceiling = None if number.ceiling is None else float(np.floor(number.ceiling))
        return replace(self, limits=(max(low, 0.0), high), floor=floor, ceiling=ceiling, usual=number.scaling)

    def renamed(self, column: Callable[[str], str], label: Callable[[Label], Label]) -> Self:
        return replace(super().renamed(column, label), exposure=self.exposure and column(self.exposure))

    def pooled(self, sites: Sites, inputs: int) -> tuple[Self, Aux, np.ndarray]:
        usual = [each.usual for each in sites.targets]
        limits = max(each.limits for each in sites.targets)
        target = replace(
            self, limits=limits, usual=Scaling.pooled(usual, sites.shares) if all(usual) else None, **sites.bounds()
        )
        return target, sites.mean(sites.aux), 0 * sites.shares

    @property
    def family(self) -> Family:
        return NegativeBinomial(exposed=bool(self.exposure))

    @property
    def scaling(self) -> Scaling | None:
        return self.usual

    @property
    def input_columns(self) -> list[str]:
        return [self.exposure] if self.exposure else []

    @property
    def declaration(self) -> dict[str, Any]:
        return super().declaration | ({"exposure": {self.name: self.exposure}} if self.exposure else {})

    @property
    def event_names(self) -> list[str]:
        return [f"{self.name} per unit of {self.exposure}" if self.exposure else self.name]

    @property
    def score_names(self) -> list[str]:
        return [self.name]

    @property
    def comparison(self) -> Comparison:
        return Comparison(LOG, (("rate ratio", LOG),))

    @property
    def formula(self) -> str:
        return f"The expected count{f' per unit of {self.exposure}' * bool(self.exposure)} is exp(sum)."

    def residuals(self, predicted: Predicted, outcomes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | float]:
        if not self.exposure:
            return super().residuals(predicted, outcomes)
        counts, exposures = self.encode(outcomes, predicted.table).T
        return self.decode((counts / exposures)[:, None]) - self.expected(predicted), np.nan_to_num(exposures)

    def observed(self, outcomes: pd.DataFrame) -> np.ndarray:
        values = super().observed(outcomes)
        if (wrong := (values < 0) | (values % 1 > 0) | (values > MOST_COUNT)).any():
            raise InputError(
                f"'{self.name}' has {float(values[wrong][0])!r}".removesuffix(".0")
                + f" in {row_name(outcomes[self.name], int(wrong.argmax()))}, but a count is a whole number from 0 to "
                f"{MOST_COUNT:,.0f}. Correct it, declare it missing, or leave the column out of `count`."
            )
        return values

    def exposures(self, table: pd.DataFrame) -> np.ndarray:
        """(rows, 1), NaN where unknown; ones without an exposure column."""
        if not self.exposure:
            return np.ones((len(table), 1))
        column = select(table, [self.exposure])[self.exposure]
        if ((values := numbers(column)) < 0).any():
            row = int((values < 0).argmax())
            raise InputError(
                f"The exposure '{self.exposure}' has {values[row]:g} in {row_name(column, row)}. "
                "Give the time at risk itself, not its logarithm, or declare the value missing."
            )
        return values[:, None]

    def encode(self, outcomes: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
        if not self.exposure:
            return super().encode(outcomes, table)
        counts, exposures = (self._with_exposures(self.observed(outcomes), table) * [1, np.exp(self.center)]).T
        most = self.limits[1] * exposures.clip(1) if self.limits else None
        return np.column_stack([counts.clip(0, most), exposures])

    def of_means(self) -> Self:
        return replace(self, center=0.0, scale=float(np.exp(self.center)))

    def bounded_scores(self, scores: np.ndarray) -> np.ndarray:
        means = self.family.mean({}, scores)
        return np.where(self.bounded(means) == means, scores, self.family.link({}, self.bounded(means)))

    def point(self, predicted: Predicted) -> np.ndarray:
        """The count that is expected over the row's exposure."""
        return (self.expected(predicted) * self.exposures(predicted.table))[:, 0]

    def interval(self, predicted: Predicted, level: float) -> np.ndarray:
        exposures = self.exposures(predicted.table)
        means = self.decode(predicted.forecast.mean) * np.nan_to_num(exposures)
        return (
            self.bounded(self.family.interval(predicted.aux, means, predicted.forecast.variance, level)) + 0 * exposures
        )

    def details(self, predicted: Predicted, level: float) -> dict[str, np.ndarray]:
        return super().details(predicted, level) | ({"rate": self.expected(predicted)[:, 0]} if self.exposure else {})

    def drawn(self, predicted: Predicted, lots: np.ndarray, outcomes: pd.DataFrame) -> dict[str, np.ndarray]:
        exposures = self.exposures(predicted.table)
        means = self.decode(predicted.forecast.mean) * exposures
        counts = self.family.quantile(predicted.aux, means, predicted.forecast.blur, lots) * (exposures[:, 0] > 0)
        return {self.name: self.bounded(counts)}

    def summands(self, predicted: Predicted, outcomes: pd.DataFrame | None, group: np.ndarray) -> Summands:
        """With an exposure, the measured rows of a group average to its events over its time at risk."""
        found = super().summands(predicted, outcomes, group)
        if not self.exposure or outcomes is None:
            return found
        counts, exposures = self._with_exposures(found.actual, predicted.table).T
        rows = pd.DataFrame({"counts": counts, "exposures": exposures}).groupby(group).transform("mean")
        rate = rows["counts"] / rows["exposures"]
        actual = (rate + (counts - rate * exposures) / rows["exposures"]).to_numpy()[:, None]
        return found._replace(actual=actual)

    def _fitted_to_rates(self, counts: np.ndarray, sample: Sample) -> Self:
        """A count grows with its exposure, so it has no range but from zero, and its limit grows with a long one."""
        require_values(self.name, counts[~np.isnan(counts)])
        if blank := ((counts >= 0) & np.isnan(self.exposures(sample.table))).sum():
            warn(f"{blank:,} values of '{self.name}' are left out, as their rows have no '{self.exposure}'.")
        known, exposures = self._with_exposures(counts, sample.table).T
        require_values(str(self.exposure), exposures[~np.isnan(exposures)])
        usual = 2 ** np.round(np.log2(np.nanmedian(exposures)))
        damped = pd.DataFrame({self.name: known / (exposures / usual).clip(1)})
        number = Number(self.name).fitted(damped, sample, (0, np.inf))
        limits = (0.0, float(number.decode(np.array(number.limits))[1])) if number.scale else ()
        return replace(self, center=-float(np.log(usual)), limits=limits, floor=0.0)

    def _with_exposures(self, counts: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        """(rows, 2), NaN for a row that lacks either, or was never at risk."""
        exposures = self.exposures(table)
        if (wrong := (counts > 0) & (exposures == 0)).any():
            row = row_name(table.iloc[:, 0], int(wrong.argmax()))
            raise InputError(
                f"In {row}, '{self.name}' has events but the exposure '{self.exposure}' is zero. Correct it."
            )
        return np.where((counts >= 0) & (exposures > 0), np.hstack([counts, exposures]), np.nan)
