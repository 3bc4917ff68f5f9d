"""Categories."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ctlmeta.data.columns.values import label_codes
from ctlmeta.data.targets.target import Predicted, Sample
from ctlmeta.evaluation.facts import Fact, each_label
from ctlmeta.evaluation.kinds.outcome import Outcome, Scores
from ctlmeta.evaluation.scores import curves
from ctlmeta.evaluation.scores.metrics import OF_CLASS, auc, calibration, mean, mean_of_known, ratio
from ctlmeta.evaluation.splits.baselines import Predictor, fit_baseline


@dataclass(frozen=True)
class Categories(Outcome):
    """A prediction is a probability for each label."""

    loss_name = "brier"
    ranking = "auc"
    worst = 2.0

    @classmethod
    def of(cls, target: Any, outcomes: pd.DataFrame, sample: Sample) -> Self:
        codes = label_codes(outcomes[target.name], target.labels)[0]
        return cls(target.name, target.kind, np.where(codes < 0, np.nan, codes), target)

    @property
    def marks(self) -> np.ndarray:
        """What a perfect prediction would be."""
        return np.where(self.known[:, None], self.values[:, None] == np.arange(self.width), np.nan)

    @property
    def rarest(self) -> float:
        return int(np.unique_counts(self.values[self.known]).counts.min())

    @property
    def events(self) -> dict[int, str]:
        return {code: f"{self.name}={label}" for code, label in enumerate(self.labels)}

    def facts(self) -> list[Fact]:
        return each_label(self.labels, self.values)

    def predictions(self, target: Any, predicted: Predicted) -> np.ndarray:
        """A class that the training rows lack keeps a probability of zero."""
        values = np.zeros((len(self.values), self.width))
        places = label_codes(pd.Series(target.labels, dtype=object), self.labels)[0]
        values[:, places] = target.probabilities(target.expected(predicted))
        return values

    def baseline(self, learner: str, x: np.ndarray, subjects: np.ndarray, seed: int) -> Predictor:
        return fit_baseline(learner, x, self.values, self.width, subjects, seed)

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return ((predicted - self.marks) ** 2).sum(axis=-1)

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        return predicted - self.marks

    def auc(self, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each class that is present is set against the rest."""
        marks = self.marks
        areas = [auc(weights, marks[:, code], predicted[:, code]) for code in self.events if marks[:, code].any()]
        return np.mean(areas or [np.full(len(weights), np.nan)], axis=0)

    def further(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        return {"auc": self.auc(predicted, weights), "accuracy": self.accuracy(predicted, weights)}

    def calibration(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        """The slope is that of each class against the rest, averaged."""
        slopes = [calibration(weights, self.marks[:, code], predicted[:, code])[0] for code in self.events]
        ratios = ratio(weights @ self.marks, weights @ predicted).T
        totals = {f"total_ratio{OF_CLASS}{label}": own for label, own in zip(self.labels, ratios, strict=True)}
        return {"calibration_slope": mean_of_known(slopes), **totals}

    def accuracy(self, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return mean(weights, predicted.argmax(axis=1) == self.values)

    def curves(self, predicted: np.ndarray, event: int) -> curves.Curves:
        return curves.of_event(self.marks[:, event], predicted[..., event])


@dataclass(frozen=True)
class TwoClasses(Categories):
    """The second label says it all."""

    worst = 1.0

    @property
    def title(self) -> str:
        return self.events[1]

    @property
    def events(self) -> dict[int, str]:
        return {1: super().events[1]}

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return super().losses(predicted) / 2

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        return super().errors(predicted)[:, 1:]

    def calibration(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        return {"total_ratio": ratio(weights @ self.values, weights @ predicted[:, 1])}

    def further(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        slope, intercept = calibration(weights, self.values, predicted[:, 1])
        return super().further(predicted, weights) | {
            "calibration_slope": slope,
            "calibration_intercept": intercept,
            "mean_error": mean(weights, self.errors(predicted)[:, 0]),
        }
