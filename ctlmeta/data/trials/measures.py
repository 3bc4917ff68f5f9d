"""The inputs of a zero-shot model: groups, pre inputs and post measures."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import special

from ctlmeta.core.zeroshot.post import People
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import in_small_cells, rare_labels
from ctlmeta.data.columns.roles import loose, select
from ctlmeta.data.columns.values import MISSING_WORDS, Label, find_labels, label_codes
from ctlmeta.data.limits import check_limit
from ctlmeta.data.trials.diary import Diary
from ctlmeta.data.trials.roles import Roles
from ctlmeta.errors import InputError, listing, suggestion, warn


class Groups(NamedTuple):
    column: str
    labels: tuple[Label, ...]

    @classmethod
    def of(cls, column: pd.Series, exact: bool) -> Groups:
        name, labels = str(column.name), find_labels(column, exact=exact, blank_only=True)
        check_limit("groups", len(labels), f"Is '{name}' the right column?")
        if len(labels) < 2:
            raise InputError(f"'{name}' has one group only. Zero-shot prediction needs at least two.")
        if doubtful := [label for label in labels if loose(label) in MISSING_WORDS]:
            warn(f"{listing(doubtful)} in '{name}' is taken as a group. If it means missing, remove those rows.")
        return cls(name, labels)

    def codes(self, column: pd.Series, remedy: str = "") -> np.ndarray:
        """Checked here, because JAX would clamp a bad index without a word."""
        codes, unknown = label_codes(column, self.labels)
        if unknown:
            raise InputError(
                f"Unknown group {listing(unknown)}: the groups in '{self.column}' are "
                f"{listing(self.labels)}.{suggestion(unknown[0], self.labels)}{remedy}"
            )
        if (codes < 0).any():
            raise InputError(f"'{self.column}' is empty in data row {codes.argmin() + 1}. Every row needs a group.")
        return codes

    def code(self, group: Any) -> int:
        return int(self.codes(pd.Series([group]))[0])


@dataclass(frozen=True)
class Residuals:
    """The mean of each feature at each level of a column such as sex; zero where the levels do not differ."""

    column: str
    labels: tuple[Label, ...]
    means: np.ndarray  # (labels + 1, features); the last row, for no label, is zero

    @classmethod
    def fit(cls, column: pd.Series, features: np.ndarray, exempt: np.ndarray, people: np.ndarray) -> Residuals:
        labels = find_labels(column)
        check_limit("categories in a column", len(labels), f"'{column.name}' must be a category to residualize by.")
        rare = rare_labels(column, labels, people)
        labels = tuple(label for label in labels if label not in rare)
        codes = label_codes(column, labels)[0]
        shared = np.where(in_small_cells(features, codes, people), np.nan, features)
        means, p_values = compare_levels(codes, len(labels), shared)
        return cls(str(column.name), labels, np.vstack([means * ((p_values < 0.05) & ~exempt), np.zeros(len(exempt))]))

    def of(self, table: pd.DataFrame) -> np.ndarray:
        return self.means[label_codes(select(table, [self.column])[self.column], self.labels)[0]]


@dataclass(frozen=True)
class Measures:
    group: str
    groups: tuple[Label, ...]
    pre: Encoding
    post: Encoding
    baseline: dict[str, str]
    residuals: tuple[Residuals, ...]
    diary: Diary | None

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        roles: Roles,
        groups: Groups,
        categorical: Collection[str],
        max_missing: float,
        people: np.ndarray,
        y: np.ndarray,
    ) -> Measures:
        """Learn from every group's rows. `y` has the targets that are known, and NaN."""
        table = roles.diary.extend(table) if roles.diary else table
        check_limit("pre inputs", len(roles.pre))
        check_limit("post measures", len(roles.post))
        pre, post = (Encoding.fit(table, each, categorical, max_missing, people, y) for each in (roles.pre, roles.post))
        check_limit("pre inputs", len(pre.gappy))
        check_limit("post measures", len(post.gappy))
        if not post.columns:
            raise InputError("No post measure is usable. Name at least one that every group took.")
        features = np.hstack([each.scaling.standardize(each.values(table))[0] for each in (pre, post)])
        sources = np.array([encoding.columns[owner] for encoding in (pre, post) for owner in encoding.owners])
        residuals = []
        for name in roles.residualize:
            residuals.append(Residuals.fit(table[name], features, sources == name, people))
            features -= residuals[-1].of(table)
        return cls(*groups, pre, post, roles.baseline, tuple(residuals), roles.diary)

    def codes(self, column: pd.Series) -> np.ndarray:
        remedy = " For the arms of a new trial, use `ctlmeta effects --new-study`, or effects(X, new_study=True)."
        return Groups(self.group, self.groups).codes(column, remedy)

    def code(self, group: Any) -> int:
        return Groups(self.group, self.groups).code(group)

    @property
    def columns(self) -> list[str]:
        """Those of the user's table that are read."""
        names = [self.group, *self.pre.columns, *self.post.columns, *(each.column for each in self.residuals)]
        if diary := self.diary:
            made = {name for day in ("previous", "next") for each in diary.before for name in diary.names(each, day)}
            names = [diary.subject, diary.time, *diary.before, *(name for name in names if name not in made)]
        return list(dict.fromkeys(names))

    def extended(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.diary.extend(table) if self.diary else table

    def people(self, table: pd.DataFrame, under: Any = None) -> People:
        """With `under`, everyone is put in that group and only the pre columns are read."""
        table = self.extended(table)
        pre, gaps = self.pre.transform(table)
        if under is None:
            group, post = self.codes(select(table, [self.group])[self.group]), self.post.standardize(table)
        else:
            group, post = np.full(len(table), self.code(under)), np.full((len(table), len(self.post.gappy)), np.nan)
        for residuals in self.residuals:
            pre_means, post_means = np.split(residuals.of(table), [pre.shape[1]], axis=1)
            pre, post = pre - pre_means * ~gaps, post - post_means
        return People(group, pre, post)

    def opened(self) -> Measures:
        """See `Scaling.opened`."""
        return replace(self, pre=self.pre.opened(), post=self.post.opened())

    def earlier(self, later: Sequence[str]) -> np.ndarray:
        """For each target or post feature, the pre feature that is its baseline, or −1."""
        names = self.pre.names
        return np.array([names.index(own) if (own := self.baseline.get(name)) in names else -1 for name in later])


def compare_levels(codes: np.ndarray, levels: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means (levels, columns) and the p-value of each column's one-way ANOVA, a t-test for two levels."""
    member = (codes == np.arange(levels)[:, None]).astype(float)
    filled, counts = np.nan_to_num(values), member @ ~np.isnan(values)
    means = member @ filled / np.maximum(counts, 1)
    total, seen = np.maximum(counts.sum(axis=0), 1), (counts > 0).sum(axis=0)
    between = (counts * (means - (counts * means).sum(axis=0) / total) ** 2).sum(axis=0)
    within = (member @ filled**2 - counts * means**2).sum(axis=0).clip(1e-12)
    freedom = np.maximum(seen - 1, 1), np.maximum(total - seen, 1)
    return means, special.fdtrc(*freedom, between / freedom[0] / (within / freedom[1]))
