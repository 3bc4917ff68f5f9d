"""Outcomes that are categories."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.families import Bernoulli, Categorical, Family, Gaussian
from ctlmeta.core.links import LOG, LOGIT, Comparison
from ctlmeta.data.columns.persons import rare_labels
from ctlmeta.data.columns.values import find_labels, label_codes
from ctlmeta.data.limits import check_limit
from ctlmeta.data.targets.ranges import Range
from ctlmeta.data.targets.target import Predicted, Sample, Target, require_values
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.options import SupervisedOptions

_MOST_DECIMAL_LABELS = 10  # with more, the column is a measurement


@dataclass(frozen=True)
class Labelled(Target):
    """A target whose prediction is its likeliest label."""

    def point(self, predicted: Predicted) -> np.ndarray:
        return self.classes()[self.probabilities(self.expected(predicted)).argmax(axis=1)]

    def details(self, predicted: Predicted, level: float) -> dict[str, np.ndarray]:
        chances = self.probabilities(self.expected(predicted)).T
        return {f"prob_{label}": own for label, own in zip(self.labels, chances, strict=True)}

    def drawn(self, predicted: Predicted, lots: np.ndarray, outcomes: pd.DataFrame) -> dict[str, np.ndarray]:
        below = self.probabilities(self.expected(predicted)).cumsum(axis=1)[:, :-1]
        return {self.name: self.classes()[(below < lots[:, None]).sum(axis=1)]}

    def classes(self) -> np.ndarray:
        return np.array(self.labels, dtype=object if len(set(map(type, self.labels))) > 1 else None)


@dataclass(frozen=True)
class Classes(Labelled):
    """One or two labels take one column, and more take one each."""

    option = "categorical"

    @classmethod
    def plain(cls, outcomes: pd.DataFrame, name: str, options: SupervisedOptions, columns: list[str]) -> Self:
        return cls(name, find_labels(outcomes[name]))

    def fitted(self, outcomes: pd.DataFrame, sample: Sample, declared: Range | None = None) -> Self:
        """The weights of a class with one or two people would describe them, so it is left out where others remain."""
        name, labels = self.name, self.labels
        require_values(name, labels)
        if sum(isinstance(label, float) for label in labels) > _MOST_DECIMAL_LABELS:
            raise InputError(f"Unknown label type: '{name}' is continuous. Use a regressor for it.")
        check_limit("classes in a target", len(labels), f"Merge those of '{name}'.")
        rare = rare_labels(outcomes[name], labels, sample.people)
        if rare and len(labels) - len(rare) >= 2:
            warn(f"In '{name}', {listing(rare)} counts as unknown: fewer than {LEAST_PEOPLE} people have it.")
            labels = tuple(label for label in labels if label not in rare)
        return replace(self, labels=labels) if len(labels) > 1 else replace(self, center=1.0, scale=0.0)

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

    @property
    def comparison(self) -> Comparison:
        return Comparison(LOGIT, (("risk ratio", LOG), ("odds ratio", LOGIT)))

    @property
    def formula(self) -> str:
        if self.width > 1:
            return "A class's probability is exp(its sum) over the total of those."
        return f"The probability of {self.event_names[0]} is 1 / (1 + exp(-sum))."

    def observed(self, outcomes: pd.DataFrame) -> np.ndarray:
        codes = label_codes(outcomes[self.name], self.labels)[0][:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(len(self.labels))[-self.width :])

    def bounded(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, 0.0, 1.0)

    def aligned(self, order: np.ndarray) -> np.ndarray | None:
        return np.eye(len(order))[order] if len(order) > 2 else np.array([[-1.0 if order.tolist() == [1, 0] else 1.0]])

    def probabilities(self, expected: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - expected, expected]) if len(self.labels) == 2 else expected
