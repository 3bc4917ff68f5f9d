"""Scores under many weightings of the rows at once.

`weights` is (weightings, rows), and its first row is all ones. Each score is (weightings,), NaN where undefined.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit


class Metric(NamedTuple):
    label: str
    scale: str  # "positive", "share", "below one" or "any": the values it can take, which its interval respects
    undefined: str = "no row was held out"  # why, when it is
    main: bool = False  # shown beside the loss, and not among the further checks
    note: str = ""  # under its table


METRICS = {
    "mse": Metric("MSE", "positive"),
    "brier": Metric("Brier", "positive"),
    "loss": Metric("Loss", "any"),
    "mae": Metric("MAE", "positive", main=True),
    "r2": Metric("R²", "below one", "the outcome has one value in these rows", main=True),
    "poisson_deviance": Metric("Poisson deviance", "positive"),
    "rps": Metric("RPS", "positive", note="RPS is the ranked probability score; lower is better."),
    "auc": Metric("AUC", "share", "these rows have one class", main=True),
    "concordance": Metric("Concordance", "share", "no two of these rows can be ranked", main=True),
    "accuracy": Metric("Accuracy", "share", main=True),
    "calibration_slope": Metric(
        "Calibration slope",
        "any",
        "predictions are constant, a class is absent, or the classes are fully separated",
        note="Calibration is perfect at slope 1 and intercept 0.",
    ),
    "calibration_intercept": Metric("Calibration intercept", "any", "these rows have one class"),
    "observed_expected": Metric(
        "Observed/expected",
        "positive",
        "these rows have no event by then",
        note="Observed/expected is the Kaplan–Meier risk over the mean predicted one; above 1, risks are too low.",
    ),
    "total_ratio": Metric(
        "Observed/expected", "positive", note="Observed/expected compares totals; above 1, predictions are too low."
    ),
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
    "auc_gap": Metric(
        "AUC gap",
        "any",
        "these rows have one class, or were never trained on",
        note="The AUC gap is held-out less training AUC, so overfitting makes it negative.",
    ),
}
_AT, OF_CLASS = "_at_", "_of_"
_SUREST = 1e-6


def at_horizon(key: str, horizon: float) -> str:
    return f"{key}{_AT}{horizon:g}"


def split_key(key: str) -> tuple[str, str]:
    """The key in `METRICS`, and the horizon if there is one."""
    own, _, horizon = key.partition(OF_CLASS)[0].partition(_AT)
    return own, horizon


def metric(key: str) -> Metric:
    return METRICS[split_key(key)[0]]


def mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return ratio(weights @ values, weights.sum(axis=1))


def mean_of_known(parts: Sequence[Any]) -> np.ndarray:
    return ratio(np.nansum(parts, axis=0), (~np.isnan(parts)).sum(axis=0))


def group_mean_error(weights: np.ndarray, errors: np.ndarray, units: np.ndarray) -> np.ndarray:
    """How far each unit's mean is missed, on average over the rows and the columns of `errors`."""
    member = units[:, None] == np.unique(units)
    missed = sum(abs(weights @ (member * column[:, None])).sum(axis=1) for column in errors.T)
    return ratio(missed / errors.shape[1], weights.sum(axis=1))


def auc(weights: np.ndarray, actual: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The chance that a case outranks a non-case, a tie counting half."""
    cases, others = np.flatnonzero(actual == 1), np.flatnonzero(actual == 0)
    others = others[np.argsort(score[others])]
    below = np.cumsum(np.column_stack([np.zeros(len(weights)), weights[:, others]]), axis=1)
    beaten = sum(below[:, np.searchsorted(score[others], score[cases], side)] for side in ("left", "right")) / 2
    return ratio((weights[:, cases] * beaten).sum(axis=1), weights[:, cases].sum(axis=1) * below[:, -1])


def calibration(weights: np.ndarray, actual: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope of a logistic regression on the predicted logit, and its intercept with that slope held at one."""
    logits, ones = logit(probability.clip(_SUREST, 1 - _SUREST)), np.ones((len(actual), 1))
    slope = intercept = np.full(len(weights), np.nan)
    if 0 < actual.sum() < len(actual):
        intercept = _regression(weights, actual, ones, logits)[:, 0]
        cases, others = logits[actual == 1], logits[actual == 0]
        if cases.min() < others.max() and others.min() < cases.max():
            slope = _regression(weights, actual, np.column_stack([ones, logits - logits.mean()]), 0 * logits)[:, 1]
    return slope, intercept


def line_slope(weights: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Of a least-squares line."""
    x, y = predicted - predicted[0], actual - actual[0]
    return ratio(
        mean(weights, x * y) - mean(weights, x) * mean(weights, y), mean(weights, x**2) - mean(weights, x) ** 2
    )


def count_slope(weights: np.ndarray, counts: np.ndarray, rates: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """Of a Poisson regression on the predicted log rate."""
    logs = np.log(rates) - np.log(rates).mean()
    if not counts.any() or np.ptp(logs) < _SUREST:
        return np.full(len(weights), np.nan)
    design, offset = np.column_stack([np.ones(len(logs)), logs]), np.log(exposures * counts.sum() / exposures.sum())
    return _regression(weights, counts, design, offset, np.exp, lambda fitted: fitted)[:, 1]


def _regression(
    weights: np.ndarray,
    actual: np.ndarray,
    design: np.ndarray,
    offset: np.ndarray,
    inverse: Callable[[np.ndarray], np.ndarray] = expit,
    variance: Callable[[np.ndarray], np.ndarray] = lambda fitted: fitted * (1 - fitted),
) -> np.ndarray:
    """Solved in full for the first weighting. The others take one Newton step from there, which cannot diverge."""
    size = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)

    def step(beta: np.ndarray, under: np.ndarray) -> np.ndarray:
        fitted = inverse(offset + design @ beta)
        curvature = (under @ (products * variance(fitted)[:, None])).reshape(-1, size, size)
        gradient = under @ (design * (actual - fitted)[:, None])
        return np.linalg.solve(curvature + 1e-12 * np.eye(size), gradient[..., None])[..., 0]

    beta = np.zeros(size)
    for _ in range(200):
        move = step(beta, weights[:1])[0]
        # Steps are limited on the link's scale, where Newton's method would overshoot a confident wrong prediction.
        reach = abs(design @ move).max()
        beta += move / max(1.0, reach / 2)
        if reach < 1e-8:
            return beta + step(beta, weights)
    return np.full((len(weights), size), np.nan)


def ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)
