"""From columns of a table to standardised features."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.limits import check_limit
from ctlmeta.data.missing import warn_of_codes
from ctlmeta.data.roles import select
from ctlmeta.data.scaling import Scaling
from ctlmeta.data.values import LARGEST, Label, find_labels, is_numeric, label_codes, numbers
from ctlmeta.errors import InputError, listing, warn


@dataclass(frozen=True)
class Encoding:
    """A number is one feature. So is a column of two labels; more labels get an indicator each."""

    columns: tuple[str, ...]
    labels: dict[str, tuple[Label, ...]]
    scaling: Scaling
    gappy: np.ndarray  # for each feature, whether training rows lacked it

    @classmethod
    def fit(
        cls, table: pd.DataFrame, columns: Sequence[str], categorical: Collection[str] = (), max_missing: float = 1
    ) -> "Encoding":
        """Learn from training rows. Columns that are constant or too empty are dropped and named."""
        table = table[list(columns)]
        labels = {
            name: categories(table[name], name in categorical)
            for name, dtype in zip(columns, table.dtypes, strict=True)
            if name in categorical or (dtype.kind not in "iuf" and not is_numeric(table[name]))
        }
        owners = np.repeat(np.arange(len(columns)), _widths(columns, labels))
        check_limit("cells", len(table) * len(owners))
        values = _features(table, labels)
        warn_of_codes(values, [columns[index] for index in owners.tolist()])
        missing = np.isnan(values).mean(axis=0)
        values[0, missing == 1] = 0
        scaling = Scaling.fit(values)
        keep = np.ones(len(owners), bool)
        for reason, dropped in {
            "empty": missing == 1,
            f"more than {max_missing:.0%} missing": missing > max_missing,
            "constant": scaling.scale == 0,
        }.items():
            if (dropped & keep).any():
                warn(f"Left out as {reason}: {listing(columns[i] for i in np.unique(owners[dropped & keep]))}.")
            keep &= ~dropped
        kept = tuple(columns[index] for index in np.unique(owners[keep]))
        labels = {name: labels[name] for name in set(kept).intersection(labels)}
        return cls(kept, dict(sorted(labels.items())), scaling.take(keep), missing[keep] > 0)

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
        return _features(select(table, self.columns), self.labels)

    def standardize(self, table: pd.DataFrame) -> np.ndarray:
        """Standard scores, NaN where missing, for a model that does without what a row lacks."""
        return self._scores(table, "Rows that lack {} are predicted from their other columns.")

    def transform(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Standard scores with the training mean in the gaps, and where the gaps were."""
        scores = self._scores(table, "The training mean stands in for missing values of {}.")
        gaps = np.isnan(scores)
        scores[gaps] = 0
        return scores, gaps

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


def _indicated(labels: tuple[Label, ...]) -> tuple[Label, ...]:
    return labels[1:] if len(labels) == 2 else labels


def _widths(columns: Sequence[str], labels: dict[str, tuple[Label, ...]]) -> np.ndarray:
    return np.array([len(labels[name]) if len(labels.get(name, ())) > 2 else 1 for name in columns], int)


def _features(table: pd.DataFrame, labels: dict[str, tuple[Label, ...]]) -> np.ndarray:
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
            warn(
                f"'{name}' has {listing(unknown)}, not seen in training and so treated as missing. "
                f"The model knows {listing(labels[name])}."
            )
        indicators = codes[:, None] == np.arange(len(labels[name]) - width, len(labels[name]))
        values[:, start : start + width] = np.where(codes[:, None] < 0, np.nan, indicators)
    return values
