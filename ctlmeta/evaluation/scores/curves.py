"""Calibration and decision curves."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ctlmeta.evaluation.scores.resampling import CONFIDENCE, wilson

_THRESHOLDS = np.linspace(0.01, 0.95, 95)


def calibration_curve(actual: np.ndarray, predicted: np.ndarray, share: bool) -> pd.DataFrame:
    """Mean predicted and observed values in up to ten bins of like size, with the observed mean's interval."""
    count = int(np.clip(len(actual) // 30, 2, 10))
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    rows = []
    for inside in bins == np.unique(bins)[:, None]:
        size, observed = inside.sum(), actual[inside].mean()
        t = stdtrit(max(size - 1, 1), (1 + CONFIDENCE) / 2)
        reach = t * actual[inside].std() / np.sqrt(size - 1) if size > 1 else np.nan
        ends = wilson(observed, size, t) if share else (observed - reach, observed + reach)
        rows.append((predicted[inside].mean(), observed, *ends))
    return pd.DataFrame(rows, columns=["predicted", "observed", "lower", "upper"])


def decision_curve(actual: np.ndarray, probability: np.ndarray) -> pd.DataFrame:
    """Net benefit: true positives, less false positives weighted by the threshold's odds, per person.

    `probability` is (rows,) or (repeats, rows).
    """
    odds = _THRESHOLDS / (1 - _THRESHOLDS)
    model = [
        ((probability >= at) * (actual - (1 - actual) * cost)).mean()
        for at, cost in zip(_THRESHOLDS, odds, strict=True)
    ]
    everyone = actual.mean() - (1 - actual.mean()) * odds
    return pd.DataFrame({"threshold": _THRESHOLDS, "model": model, "everyone": everyone})
