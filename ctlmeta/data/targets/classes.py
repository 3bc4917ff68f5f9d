"""Outcomes that are categories."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.families import Bernoulli, Categorical, Family, Gaussian
from ctlmeta.data.columns.persons import rare_labels
from ctlmeta.data.columns.values import find_labels, label_codes
from ctlmeta.data.limits import check_limit
from ctlmeta.data.targets.ranges import Range
from ctlmeta.data.targets.target import Sample, Target, require_values
from ctlmeta.errors import InputError, listing, warn

_MOST_DECIMAL_LABELS = 10  # with more, the column is a measurement


@dataclass(frozen=True)
class Classes(Target):
    """One or two labels take one column, and more take one each."""

    option = "categorical"

    @classmethod
    def fit(cls, column: pd.Series, sample: Sample, declared: Range | None = None) -> "Classes":
        """The weights of a class with one or two people would describe them, so it is left out where others remain."""
        name, labels = str(column.name), find_labels(column)
        require_values(name, labels)
        if sum(isinstance(label, float) for label in labels) > _MOST_DECIMAL_LABELS:
            raise InputError(f"Unknown label type: '{name}' is continuous. Use a regressor for it.")
        check_limit("classes in a target", len(labels), f"Merge those of '{name}'.")
        rare = rare_labels(column, labels, sample.people)
        if rare and len(labels) - len(rare) >= 2:
            warn(f"In '{name}', {listing(rare)} counts as unknown: fewer than {LEAST_PEOPLE} people have it.")
            labels = tuple(label for label in labels if label not in rare)
        return cls(name, labels) if len(labels) > 1 else cls(name, labels, center=1.0, scale=0.0)

    @classmethod
    def plain(cls, column: pd.Series) -> "Classes":
        return cls(str(column.name), find_labels(column))

    @property
    def family(self) -> Family:
        """A lone label is a constant, whose scale of zero leaves nothing to fit."""
        count = len(self.labels)
        return Categorical(count) if count > 2 else Bernoulli() if count == 2 else Gaussian()

    @property
    def output_names(self) -> list[str]:
        return [f"{self.name}={label}" for label in self.labels] if self.width > 1 else [self.name]

    @property
    def event_names(self) -> list[str]:
        return [f"{self.name}={self.labels[1]}"] if len(self.labels) == 2 else self.output_names

    def observed(self, column: pd.Series) -> np.ndarray:
        codes = label_codes(column, self.labels)[0][:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(len(self.labels))[-self.width :])

    def bounded(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, 0.0, 1.0)

    def point(self, means: np.ndarray) -> np.ndarray:
        return self.classes()[self.probabilities(means).argmax(axis=1)]

    def probabilities(self, means: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - means, means]) if len(self.labels) == 2 else means

    def details(self, means: np.ndarray, interval: np.ndarray | None) -> dict[str, np.ndarray]:
        return {f"prob_{label}": own for label, own in zip(self.labels, self.probabilities(means).T, strict=True)}

    def classes(self) -> np.ndarray:
        return np.array(self.labels, dtype=object if len(set(map(type, self.labels))) > 1 else None)
