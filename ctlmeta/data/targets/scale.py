"""Outcomes that are ordered scales."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ctlmeta.core.families import Aux, Family, Ordinal
from ctlmeta.core.links import LOGIT, Comparison
from ctlmeta.data.columns.roles import as_list, find_columns
from ctlmeta.data.columns.values import Label, find_labels, label_codes, parse, row_name
from ctlmeta.data.limits import check_limit
from ctlmeta.data.targets.classes import Labelled
from ctlmeta.data.targets.ranges import Range, refuse_bounds
from ctlmeta.data.targets.target import Chances, Gauge, Predicted, Sample, Sites, Summands, require_values
from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.options import SupervisedOptions


@dataclass(frozen=True)
class Scale(Chances, Labelled):
    """Its labels are in the user's order, lowest first, whether or not anybody has them."""

    option = "ordinal"
    checked_first = True

    @classmethod
    def plain(cls, outcomes: pd.DataFrame, name: str, options: SupervisedOptions, columns: list[str]) -> Self:
        orders = options.ordinal.items() if isinstance(options.ordinal, Mapping) else ()
        given = next((own for key, own in orders if name in find_columns(key, columns, "ordinal")), None)
        if isinstance(given, set | frozenset):
            raise InputError(f"A set has no order. Give the scale of '{name}' as a list, lowest first.")
        if isinstance(given, str):
            given = [part.strip() for part in given.split(",")] if given else None
        column = outcomes[name]
        order = as_list(given) or _own_order(column)
        check_limit("classes in a target", len(order), f"Merge those of '{name}', or treat it as a number.")
        if len(order) < 2 or len(find_labels(pd.Series(order, dtype=object), exact=True, blank_only=True)) < len(order):
            raise InputError(f"The scale of '{name}' needs two labels or more, each once; not {listing(order)}.")
        return cls(name, _as_in(column, order))

    def fitted(self, outcomes: pd.DataFrame, sample: Sample, declared: Range | None = None) -> Self:
        refuse_bounds(self.name, declared, "an ordered scale")
        places = self.observed(outcomes)
        require_values(self.name, places[~np.isnan(places)])
        return self

    def pooled(self, sites: Sites, inputs: int) -> tuple[Self, Aux, np.ndarray]:
        steps = list(zip(sites.aux, map(int, sites.signs), strict=True))
        cuts = np.array([sign * own["cuts"][::sign] for own, sign in steps])
        error = 1 / sum(1 / own["error"][::sign] for own, sign in steps)
        return self, {"cuts": sites.shares @ cuts, "error": error}, (sites.shares @ cuts - cuts).mean(axis=1)

    @property
    def family(self) -> Family:
        return Ordinal(len(self.labels))

    @property
    def declaration(self) -> dict[str, Any]:
        return {"ordinal": {self.name: list(self.labels)}}

    @property
    def event_names(self) -> list[str]:
        return [f"{self.name}={label}" for label in self.labels]

    @property
    def score_names(self) -> list[str]:
        return [f"a higher {self.name}"]

    @property
    def comparison(self) -> Comparison:
        above_each_cut = np.triu(np.ones((len(self.labels),) * 2))[1:]
        return Comparison(LOGIT, (), LOGIT, above_each_cut)

    @property
    def gauge(self) -> Gauge:
        return Gauge([f"steps of {self.name}"], [""], np.arange(len(self.labels))[:, None] * 1.0)

    @property
    def formula(self) -> str:
        return "The probability of a label or any above it is 1 / (1 + exp(its cut - sum))."

    def constants(self, aux: Aux) -> dict[str, float]:
        return {f"cut below {label}": float(cut) for label, cut in zip(self.labels[1:], aux["cuts"], strict=True)}

    def residuals(self, predicted: Predicted, outcomes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | float]:
        return self._marks(self.observed(outcomes)) - self.expected(predicted), 1.0

    def observed(self, outcomes: pd.DataFrame) -> np.ndarray:
        """Each row's place on the scale, from zero."""
        column = outcomes[self.name]
        places, strays = label_codes(column, self.labels)
        if strays:
            row = row_name(column, int((label_codes(column, strays[:1])[0] == 0).argmax()))
            raise InputError(
                f"'{self.name}' has '{strays[0]}' in {row}, which is not on its scale: {listing(self.labels, 20)}."
                f"{suggestion(strays[0], self.labels)} Correct it, add it to `ordinal`, or declare it missing."
            )
        return np.where(places < 0, np.nan, places)[:, None]

    def aligned(self, order: np.ndarray) -> np.ndarray | None:
        steps = set(np.diff(order).tolist())
        return np.array([list(steps)], float) if steps in ({1}, {-1}) else None

    def summands(self, predicted: Predicted, outcomes: pd.DataFrame | None, group: np.ndarray) -> Summands:
        places = np.full((len(group), 1), np.nan) if outcomes is None else self.observed(outcomes)
        return self._summands(predicted, self._marks(places), self.expected)

    def _marks(self, places: np.ndarray) -> np.ndarray:
        return (places == np.arange(len(self.labels))) + 0 * places


def _own_order(column: pd.Series) -> list[Label]:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return column.cat.categories.tolist()
    labels = list(find_labels(column))
    if (values := parse(pd.Series(labels, dtype=object))).isna().any():
        raise InputError(
            f"Give the labels of '{column.name}' in order, lowest first, as in "
            f'--ordinal "{column.name}=LOW,MIDDLE,HIGH". It has {listing(labels)}.'
        )
    return [labels[place] for place in np.argsort(values.to_numpy())]


def _as_in(column: pd.Series, order: list[Any]) -> tuple[Label, ...]:
    """Labels typed as text are numbers where the column's are, so that predictions can be compared with it."""
    labels = pd.Series(order, dtype=object)
    if column.dtype.kind in "iuf" and parse(labels).notna().all():
        labels = parse(labels)
    return tuple(find_labels(labels.iloc[[place]], blank_only=True)[0] for place in range(len(order)))
