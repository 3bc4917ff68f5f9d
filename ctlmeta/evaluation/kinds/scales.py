"""Ordered scales."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ctlmeta.core.censoring import concordance
from ctlmeta.data.targets.target import Sample, Target
from ctlmeta.evaluation.kinds.categories import Categories
from ctlmeta.evaluation.kinds.outcome import Scores
from ctlmeta.evaluation.scores import curves
from ctlmeta.evaluation.scores.metrics import calibration, mean, mean_of_known
from ctlmeta.evaluation.splits.baselines import Predictor, fit_rising


@dataclass(frozen=True)
class Scales(Categories):
    """A prediction is a probability for each label, in the user's order. It is scored at each cut between two."""

    loss_name = "rps"
    ranking = "concordance"
    worst = 1.0
    priors = "Each label of a scale had a quarter of a prior row."
    assumed = "A scale's odds are proportional: one ratio serves every cut. That was not tested."
    learners: ClassVar = {"ridge": "logistic"}
    unfit: ClassVar = {"median": "it gives no probabilities"}
    scoring = (
        "A scale's error is the ranked probability score: the Brier score of lying above a cut, averaged over the "
        "cuts, as are its calibration slope and intercept."
    )
    methods = (
        f"{scoring} Its baselines are a classifier for each cut, with each person's probabilities then sorted, and "
        "its mean is the training shares."
    )

    @classmethod
    def of(cls, target: Any, outcomes: pd.DataFrame, sample: Sample) -> Self:
        return cls(target.name, target.kind, target.observed(outcomes)[:, 0], target)

    @property
    def events(self) -> dict[int, str]:
        return {cut: f"{self.name} above {label}" for cut, label in enumerate(self.labels[:-1])}

    def baseline(self, learner: str, x: np.ndarray, subjects: np.ndarray, seed: int) -> Predictor:
        below = fit_rising(learner, x, 1 - _above(self.marks), subjects, seed)
        return lambda new: np.diff(below(new), axis=1, prepend=0.0, append=1.0)

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return (_above(predicted - self.marks) ** 2).mean(axis=-1)

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        """In steps of the scale."""
        return _above(predicted - self.marks).sum(axis=1, keepdims=True)

    def further(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        chances = _above(predicted)
        each = [calibration(weights, *pair) for pair in zip(_above(self.marks).T, chances.T, strict=True)]
        slope, intercept = mean_of_known(each)
        return {
            "concordance": concordance(weights, -self.values, np.ones(len(chances)), chances.sum(axis=1)),
            "accuracy": self.accuracy(predicted, weights),
            "calibration_slope": slope,
            "calibration_intercept": intercept,
            "mean_error": mean(weights, self.errors(predicted)[:, 0]),
        }

    def calibration(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        return {}

    def curves(self, predicted: np.ndarray, event: int) -> curves.Curves:
        return curves.of_event(_above(self.marks)[:, event], _above(predicted)[..., event])

    def real_means(self, target: Target, outcomes: pd.DataFrame, rows: np.ndarray) -> dict[str, float]:
        return dict(zip(target.event_names, self.marks[rows].mean(axis=0), strict=True))


def _above(chances: np.ndarray) -> np.ndarray:
    """From the chance of each label to that of lying above each cut."""
    return np.cumsum(chances[..., :0:-1], axis=-1)[..., ::-1]
