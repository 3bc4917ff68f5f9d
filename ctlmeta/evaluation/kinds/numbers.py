"""Numbers and counts."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import kl_div

from ctlmeta.data.targets.target import Predicted, Sample, Target
from ctlmeta.evaluation.facts import TOTAL, Fact, median_of
from ctlmeta.evaluation.kinds.outcome import Outcome, Scores
from ctlmeta.evaluation.scores.metrics import count_slope, line_slope, mean, ratio
from ctlmeta.evaluation.splits.baselines import Predictor, fit_baseline, fit_rates

_LEAST_COUNT = 1e-9  # a prediction of zero has no finite deviance


@dataclass(frozen=True)
class Numbers(Outcome):
    loss_name = "mse"
    numeric = True

    def baseline(self, learner: str, x: np.ndarray, subjects: np.ndarray, seed: int) -> Predictor:
        return fit_baseline(learner, x, self.values, 0, subjects, seed)

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return (predicted[..., 0] - self.values) ** 2

    def further(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        centred, errors = self.values - self.values[0], self.errors(predicted)[:, 0]
        spread = mean(weights, centred**2) - mean(weights, centred) ** 2
        return {
            "mae": mean(weights, abs(errors)),
            "r2": 1 - ratio(mean(weights, errors**2), spread),
            "mean_error": mean(weights, errors),
        }

    def calibration(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        return {"calibration_slope": line_slope(weights, self.values, predicted[:, 0])}


@dataclass(frozen=True, kw_only=True)
class Counts(Numbers):
    """A prediction is the count that is expected over the row's exposure."""

    loss_name = "poisson_deviance"
    skewed = True
    learners: ClassVar = {"ridge": "Poisson"}
    unfit: ClassVar = {
        "median": "a median of zero has no finite deviance",
        "AdaBoost": "it has no Poisson loss",
        "k-nearest neighbours": "it has no Poisson loss",
    }
    scoring = "A count's error is its mean Poisson deviance."
    methods = (
        f"{scoring} Its linear baselines are ridge Poisson regressions, with any exposure as an offset, and its mean "
        "is the overall rate."
    )

    exposures: np.ndarray

    @classmethod
    def of(cls, target: Any, outcomes: pd.DataFrame, sample: Sample) -> Self:
        counts = target.encode(outcomes, sample.table)[:, 0]
        return cls(target.name, target.kind, counts, target, exposures=target.exposures(sample.table)[:, 0])

    def facts(self) -> list[Fact]:
        exposed = [Fact(f"total {name}", TOTAL, self.exposures.sum()) for name in self.target.input_columns]
        return [median_of(self.values), Fact("total", TOTAL, self.values.sum()), *exposed]

    def predictions(self, target: Any, predicted: Predicted) -> np.ndarray:
        return self.scaled(target.expected(predicted))

    def baseline(self, learner: str, x: np.ndarray, subjects: np.ndarray, seed: int) -> Predictor:
        return fit_rates(learner, x, self.values, self.exposures, subjects, seed)

    def scaled(self, predicted: np.ndarray) -> np.ndarray:
        return predicted * self.exposures[:, None]

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return 2 * kl_div(self.values, predicted[..., 0].clip(_LEAST_COUNT))

    def calibration(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        expected = predicted[:, 0].clip(_LEAST_COUNT)
        return {
            "calibration_slope": count_slope(weights, self.values, expected / self.exposures, self.exposures),
            "total_ratio": ratio(weights @ self.values, weights @ expected),
        }

    def real_means(self, target: Target, outcomes: pd.DataFrame, rows: np.ndarray) -> dict[str, float]:
        return {target.event_names[0]: self.values[rows].sum() / self.exposures[rows].sum()}
