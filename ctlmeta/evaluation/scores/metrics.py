"""Scores under many weightings of the rows at once.

`weights` is (weightings, rows), and its first row is all ones. Each score is (weightings,), NaN where undefined.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, kl_div, logit

from ctlmeta.evaluation.splits.problem import Outcome


class Metric(NamedTuple):
    label: str
    scale: str  # "positive", "share", "below one" or "any": the values it can take, which its interval respects
    undefined: str = "no row was held out"  # why, when it is
    main: bool = False  # shown beside the loss, and not among the further checks
    note: str = ""  # under its table


_LEAST_COUNT = 0.01  # a linear baseline may predict zero or less, which has no finite deviance

METRICS = {
    "mse": Metric("MSE", "positive"),
    "brier": Metric("Brier", "positive"),
    "loss": Metric("Loss", "any"),
    "mae": Metric("MAE", "positive", main=True),
    "r2": Metric("R²", "below one", "the outcome has one value in these rows", main=True),
    "poisson_deviance": Metric(
        "Poisson deviance", "positive", main=True, note=f"Poisson deviance takes no prediction below {_LEAST_COUNT}."
    ),
    "auc": Metric("AUC", "share", "these rows have one class", main=True),
    "accuracy": Metric("Accuracy", "share", main=True),
    "calibration_slope": Metric(
        "Calibration slope",
        "any",
        "predictions are constant, a class is absent, or the classes are fully separated",
        note="Calibration is perfect at slope 1 and intercept 0.",
    ),
    "calibration_intercept": Metric("Calibration intercept", "any", "these rows have one class"),
    "mean_error": Metric("Mean error", "any", note="Mean error is predicted less observed."),
    "group_mean_error": Metric(
        "Group-mean error",
        "positive",
        note="Group-mean error is how far the mean of a held-out group or site is missed, on average.",
    ),
    "coverage": Metric("Interval coverage", "share"),
    "gap": Metric(
        "Train–test gap", "any", "these rows were never trained on", note="The gap is held-out less training error."
    ),
}
_SUREST = 1e-6


def mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return _ratio(weights @ values, weights.sum(axis=1))


def scores(
    outcome: Outcome, predicted: np.ndarray, weights: np.ndarray, units: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Every score that suits the outcome, for predictions (rows, width). `units` are groups or sites."""
    found = {outcome.loss_name: mean(weights, outcome.losses(predicted))}
    for scorer in BY_KIND[outcome.kind]:
        found |= scorer(outcome, predicted, weights)
    if units is not None and outcome.target:
        errors, member = (
            (predicted - outcome.expanded())[:, -outcome.target.width :],
            units[:, None] == np.unique(units),
        )
        missed = sum(abs(weights @ (member * column[:, None])).sum(axis=1) for column in errors.T)
        found["group_mean_error"] = _ratio(missed / errors.shape[1], weights.sum(axis=1))
    return found


def _accuracy_of_numbers(outcome: Outcome, predicted: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    centred, errors = outcome.values - outcome.values[0], predicted[:, 0] - outcome.values
    spread = mean(weights, centred**2) - mean(weights, centred) ** 2
    return {"mae": mean(weights, abs(errors)), "r2": 1 - _ratio(mean(weights, errors**2), spread)}


def _accuracy_of_classes(outcome: Outcome, predicted: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    actual = outcome.expanded()
    # Between two classes the areas are the same; among more, each present class is set against the rest.
    present = np.flatnonzero(actual.any(axis=0))[-1 if outcome.width == 2 else 0 :]
    return {
        "auc": np.mean([auc(weights, actual[:, code], predicted[:, code]) for code in present], axis=0),
        "accuracy": mean(weights, predicted.argmax(axis=1) == outcome.values),
    }


def _calibration(outcome: Outcome, predicted: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    slope, intercept = calibration(weights, outcome.values, predicted[:, 1])
    return {"calibration_slope": slope, "calibration_intercept": intercept}


def _deviance(outcome: Outcome, predicted: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    return {"poisson_deviance": mean(weights, 2 * kl_div(outcome.values, predicted[:, 0].clip(_LEAST_COUNT)))}


def _bias(outcome: Outcome, predicted: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    return {"mean_error": mean(weights, (predicted - outcome.expanded())[:, -1])}


# By the name of the outcome's family: what is scored beside its loss. Each score has an entry in METRICS.
BY_KIND = {
    "continuous": (_accuracy_of_numbers, _bias),
    "count": (_accuracy_of_numbers, _deviance, _bias),
    "binary": (_accuracy_of_classes, _calibration, _bias),
    "multiclass": (_accuracy_of_classes,),
    "network": (),
}


def auc(weights: np.ndarray, actual: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The chance that a case outranks a non-case, a tie counting half."""
    cases, others = np.flatnonzero(actual == 1), np.flatnonzero(actual == 0)
    others = others[np.argsort(score[others])]
    below = np.cumsum(np.column_stack([np.zeros(len(weights)), weights[:, others]]), axis=1)
    beaten = sum(below[:, np.searchsorted(score[others], score[cases], side)] for side in ("left", "right")) / 2
    return _ratio((weights[:, cases] * beaten).sum(axis=1), weights[:, cases].sum(axis=1) * below[:, -1])


def calibration(weights: np.ndarray, actual: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope of a logistic regression on the predicted logit, and its intercept with that slope held at one."""
    logits, ones = logit(probability.clip(_SUREST, 1 - _SUREST)), np.ones((len(actual), 1))
    slope = intercept = np.full(len(weights), np.nan)
    if 0 < actual.sum() < len(actual):
        intercept = _logistic(weights, actual, ones, logits)[:, 0]
        cases, others = logits[actual == 1], logits[actual == 0]
        if cases.min() < others.max() and others.min() < cases.max():
            slope = _logistic(weights, actual, np.column_stack([ones, logits - logits.mean()]), 0 * logits)[:, 1]
    return slope, intercept


def _logistic(weights: np.ndarray, actual: np.ndarray, design: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Solved in full for the first weighting. The others take one Newton step from there, which cannot diverge."""
    size = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)

    def step(beta: np.ndarray, under: np.ndarray) -> np.ndarray:
        fitted = expit(offset + design @ beta)
        curvature = (under @ (products * (fitted * (1 - fitted))[:, None])).reshape(-1, size, size)
        gradient = under @ (design * (actual - fitted)[:, None])
        return np.linalg.solve(curvature + 1e-12 * np.eye(size), gradient[..., None])[..., 0]

    beta = np.zeros(size)
    for _ in range(200):
        move = step(beta, weights[:1])[0]
        # Steps are limited on the logit scale, where Newton's method would overshoot a confident wrong prediction.
        reach = abs(design @ move).max()
        beta += move / max(1.0, reach / 2)
        if reach < 1e-8:
            return beta + step(beta, weights)
    return np.full((len(weights), size), np.nan)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)
