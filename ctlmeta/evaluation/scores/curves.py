"""Calibration curves, decision curves and groups by risk."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ctlmeta.core.censoring import KaplanMeier, followed
from ctlmeta.evaluation.scores.resampling import CONFIDENCE, wilson

Z = ndtri((1 + CONFIDENCE) / 2)

_THRESHOLDS = np.linspace(0.01, 0.95, 95)
_BINNED = ["predicted", "observed", "lower", "upper"]


class Curves(NamedTuple):
    calibration: pd.DataFrame
    decision: pd.DataFrame


def of_event(actual: np.ndarray, probability: np.ndarray) -> Curves:
    """`probability` is (repeats, rows)."""
    return Curves(calibration_curve(actual, probability[0], share=True), decision_curve(actual, probability))


def bins(predicted: np.ndarray, count: int) -> np.ndarray:
    """Masks (bins, rows) of like size, from the lowest predictions up. Ties may leave fewer than `count`."""
    places = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    return places == np.unique(places)[:, None]


def calibration_curve(actual: np.ndarray, predicted: np.ndarray, share: bool) -> pd.DataFrame:
    """Mean predicted and observed values in up to ten bins of like size, with the observed mean's interval."""
    rows = []
    for inside in bins(predicted, int(np.clip(len(actual) // 30, 2, 10))):
        size, observed = inside.sum(), actual[inside].mean()
        t = stdtrit(max(size - 1, 1), (1 + CONFIDENCE) / 2)
        reach = t * actual[inside].std() / np.sqrt(size - 1) if size > 1 else np.nan
        ends = wilson(observed, size, t) if share else (observed - reach, observed + reach)
        rows.append((predicted[inside].mean(), observed, *ends))
    return pd.DataFrame(rows, columns=_BINNED)


def risk_calibration(time: np.ndarray, event: np.ndarray, risk: np.ndarray, horizon: float) -> pd.DataFrame:
    """The same for risks by a horizon, which are observed by Kaplan–Meier. A bin not followed so long is left out."""
    rows = []
    for inside in bins(risk, int(np.clip(event[time <= horizon].sum() // 15, 3, 10))):
        if followed(time[inside], event[inside], np.array([horizon]))[0]:
            curve = KaplanMeier.of(time[inside], event[inside])
            observed, ends = 1 - curve.at(horizon), 1 - curve.bounds(horizon, Z)[::-1]
            if np.isnan(ends[0]):
                ends = wilson(float(observed), (event[inside] + (time[inside] >= horizon) > 0).sum(), Z)
            rows.append((risk[inside].mean(), observed, *ends))
    return pd.DataFrame(rows, columns=_BINNED)


def decision_curve(actual: np.ndarray, probability: np.ndarray, weights: np.ndarray | float = 1.0) -> pd.DataFrame:
    """Net benefit: true positives, less false positives weighted by the threshold's odds, per person.

    `probability` is (rows,) or (repeats, rows). `weights` allow for censoring.
    """
    odds, cases, others = _THRESHOLDS / (1 - _THRESHOLDS), weights * actual, weights * (1 - actual)
    model = [((probability >= at) * (cases - others * cost)).mean() for at, cost in zip(_THRESHOLDS, odds, strict=True)]
    return pd.DataFrame({"threshold": _THRESHOLDS, "model": model, "everyone": cases.mean() - others.mean() * odds})
