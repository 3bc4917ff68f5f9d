"""From columns of a table to standardised features."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.data.columns.persons import may_be_names, rare_labels
from ctlmeta.data.columns.roles import select
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import LARGEST, Label, find_labels, is_numeric, label_codes, numbers
from ctlmeta.data.limits import check_limit
from ctlmeta.errors import InputError, listing, warn

_NEARLY_CONSTANT = f"the same in all but fewer than {LEAST_PEOPLE} people"


@dataclass(frozen=True)
class Encoding:
    """A number is one feature. So is a column of two labels; more labels get an indicator each."""

    columns: tuple[str, ...]
    labels: dict[str, tuple[Label, ...]]
    scaling: Scaling
    gappy: np.ndarray  # for each feature, whether training rows lacked it
    unnamed: tuple[str, ...] = ()  # the columns that had labels too rare to name

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        columns: Sequence[str],
        categorical: Collection[str] = (),
        max_missing: float = 1,
        people: np.ndarray | None = None,
        y: np.ndarray | None = None,
    ) -> Encoding:
        """Learn from training rows. Columns that are constant, too empty or too telling are dropped and named.

        `people` has a code for each row. `y` (rows, outputs) helps to tell real extremes from slips.
        """
        table, people = table[list(columns)], np.arange(len(table)) if people is None else people
        labels, unnamed = _shared_labels(table, categorical, people)
        columns = [name for name in columns if labels.get(name) is not None or name not in labels]
        named = {name: found for name, found in labels.items() if found is not None}
        owners = np.repeat(np.arange(len(columns)), _widths(columns, named))
        check_limit("cells", len(table) * len(owners))
        values = _features(table[columns], named, unnamed)
        missing = np.isnan(values).mean(axis=0)
        values[0, missing == 1] = 0
        scaling = Scaling.fit(values, people, y)
        keep = np.ones(len(owners), bool)
        for reason, dropped in {
            "empty": missing == 1,
            f"more than {max_missing:.0%} missing": missing > max_missing,
            "constant": np.fmin.reduce(values, axis=0) == np.fmax.reduce(values, axis=0),
            _NEARLY_CONSTANT: scaling.scale == 0,
        }.items():
            _warn_left_out(reason, [columns[index] for index in np.unique(owners[dropped & keep])])
            keep &= ~dropped
        kept = tuple(columns[index] for index in np.unique(owners[keep]))
        named = {name: named[name] for name in sorted(set(kept).intersection(named))}
        return cls(kept, named, scaling.take(keep), missing[keep] > 0, tuple(name for name in unnamed if name in named))

    @property
    def owners(self) -> np.ndarray:
        """The position in `columns` of each feature's column."""
        return np.repeat(np.arange(len(self.columns)), _widths(self.columns, self.labels))

    @cached_property
    def places(self) -> dict[str, slice]:
        """Each column's features."""
        widths = _widths(self.columns, self.labels).tolist()
        return {n: slice(stop - w, stop) for n, w, stop in zip(self.columns, widths, accumulate(widths), strict=True)}

    def describe(self) -> dict[str, dict[str, Any]]:
        """What each column held in training: its labels, or its mean and spread."""
        center, scale = self.scaling.center.tolist(), self.scaling.scale.tolist()
        return {
            name: {"labels": list(labels)}
            if (labels := self.labels.get(name))
            else {"mean": center[at.start], "sd": scale[at.start]}
            for name, at in self.places.items()
        }

    @property
    def names(self) -> list[str]:
        """Of the features: "age", or "site=Leeds" for an indicator."""
        names = []
        for column in self.columns:
            labels = self.labels.get(column)
            names += [f"{column}={label}" for label in _indicated(labels)] if labels else [column]
        return names

    def values(self, table: pd.DataFrame) -> np.ndarray:
        """The features in their own units, NaN where missing."""
        return _features(select(table, self.columns), self.labels, self.unnamed)

    def standardize(self, table: pd.DataFrame) -> np.ndarray:
        """Standard scores, NaN where missing, for a model that does without what a row lacks."""
        return self._scores(table, "Rows that lack {} are predicted from their other columns.")

    def transform(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Standard scores with the training mean in the gaps, and where the gaps were."""
        scores = self._scores(table, "The training mean stands in for missing values of {}.")
        gaps = np.isnan(scores)
        scores[gaps] = 0
        return scores, gaps

    def flipped(self, column: str) -> Encoding:
        """With the indicator of a column of two labels on the other one."""
        own, (center, _, low, high, *_) = (
            np.arange(len(self.gappy)) == self.places[column].start,
            vars(self.scaling).values(),
        )
        ends = {"low": np.where(own, -high, low), "high": np.where(own, -low, high)}
        scaling = replace(self.scaling, center=np.where(own, 1 - center, center), **ends)
        return replace(self, labels=self.labels | {column: self.labels[column][::-1]}, scaling=scaling)

    def opened(self) -> Encoding:
        """See `Scaling.opened`."""
        return replace(self, scaling=self.scaling.opened())

    @cached_property
    def numeric(self) -> tuple[list[str], Scaling]:
        """The columns of numbers, with their scaling."""
        found = [name for name in self.columns if name not in self.labels]
        return found, self.scaling.take(np.array([self.places[name].start for name in found], int))

    def _scores(self, table: pd.DataFrame, fallback: str) -> np.ndarray:
        scores, limited = self.scaling.standardize(self.values(table))
        if limited.any():
            warn(f"Values far outside the usual range were pulled in to its edge: {self._named(limited > 0)}.")
        if (lacking := np.isnan(scores).any(axis=0)).any():
            warn(fallback.format(self._named(lacking)))
        return scores

    def _named(self, features: np.ndarray) -> str:
        return listing(self.columns[index] for index in np.unique(self.owners[features]))


def categories(column: pd.Series, declared: bool) -> tuple[Label, ...]:
    """The labels of an input. Free text and ids are refused."""
    distinct, present = column.nunique(), column.count()
    if not declared and present >= 20 and distinct > 0.9 * present:
        raise InputError(f"'{column.name}' has other text in almost every row, like an id. Leave it out.")
    check_limit("categories in a column", distinct, f"Merge those of '{column.name}', or leave it out.")
    return find_labels(column, exact=declared)


def _shared_labels(
    table: pd.DataFrame, categorical: Collection[str], people: np.ndarray
) -> tuple[dict[str, tuple[Label, ...] | None], list[str]]:
    """Of each category, the labels that a model may name, or None to leave it out; and the columns that have others."""
    labels: dict[str, tuple[Label, ...] | None] = {}
    unnamed = []
    for name, dtype in table.dtypes.items():
        if name not in categorical and (dtype.kind in "iuf" or is_numeric(table[name])):
            continue
        found = categories(table[name], name in categorical)
        rare = rare_labels(table[name], found, people)
        labels[name] = shared = tuple(label for label in found if label not in rare)
        unnamed += [name] * bool(rare)
        if rare and len(shared) < 2:
            labels[name] = None
            warn(f"'{name}' is left out, as it has no two labels that {LEAST_PEOPLE} people each have.")
        elif name not in categorical and may_be_names(table[name], people):
            labels[name] = None
            warn(f"'{name}' is left out, as it may name people. If so, make it the subject; if not, --categorical.")
    return labels, unnamed


def _warn_left_out(reason: str, names: list[str]) -> None:
    if names:
        warn(f"Left out as {reason}: {listing(names)}.")


def _indicated(labels: tuple[Label, ...]) -> tuple[Label, ...]:
    return labels[1:] if len(labels) == 2 else labels


def _widths(columns: Sequence[str], labels: dict[str, tuple[Label, ...]]) -> np.ndarray:
    return np.array([len(labels[name]) if len(labels.get(name, ())) > 2 else 1 for name in columns], int)


def _features(table: pd.DataFrame, labels: dict[str, tuple[Label, ...]], unnamed: Collection[str]) -> np.ndarray:
    names = list(table.columns)
    widths = _widths(names, labels)
    starts = np.cumsum(widths) - widths
    plain = np.array(
        [d.kind in "iuf" and name not in labels for name, d in zip(names, table.dtypes, strict=True)], bool
    )
    values = np.empty((len(table), widths.sum()), order="F")
    # Plain numbers go in one step, as there may be tens of thousands of such columns.
    values[:, starts[plain]] = table.iloc[:, plain].to_numpy(np.float64, na_value=np.nan)
    plain[plain] = ~np.any((values > LARGEST) | (values < -LARGEST), axis=0)[starts[plain]]
    for index in np.flatnonzero(~plain):
        name, start, width = names[index], starts[index], widths[index]
        if name not in labels:
            values[:, start] = numbers(table[name])
            continue
        codes, unknown = label_codes(table[name], labels[name])
        if unknown:
            why = f"held by fewer than {LEAST_PEOPLE} people" if name in unnamed else "not seen"
            warn(
                f"'{name}' has {listing(unknown)}, {why} in training and so treated as missing. "
                f"The model knows {listing(labels[name])}."
            )
        indicators = codes[:, None] == np.arange(len(labels[name]) - width, len(labels[name]))
        values[:, start : start + width] = np.where(codes[:, None] < 0, np.nan, indicators)
    return values
