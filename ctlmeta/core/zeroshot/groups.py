"""The variance of a weighted sum of people's outcomes, of which some are measured and some predicted."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.zeroshot.surrogate import design_effect

_POOLED_ROWS = 2  # of the pooled spread, which keep a tiny or uniform group from claiming certainty


class Output(NamedTuple):
    """One score column of a target, for the rows at hand, in the user's units."""

    actual: np.ndarray  # NaN where unknown
    predicted: np.ndarray
    slope: np.ndarray  # of the prediction in the group's level
    noise: np.ndarray  # variance of a person's outcome about the prediction
    step: np.ndarray  # from the prediction that the intervals are calibrated on
    error: np.ndarray  # a further standard error of it, which all rows share
    partial: np.ndarray  # the rows that are unknown for having been censored
    covariance: np.ndarray  # (groups, groups), of the levels

    @property
    def values(self) -> np.ndarray:
        """Known values count as they are, and the rest as predicted."""
        return np.where(np.isnan(self.actual), self.predicted, self.actual)


def row_variances(output: Output, group: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """From the sampling of people, and their noise about the prediction."""
    values, groups = output.values, len(output.covariance)
    sizes = np.bincount(group, minlength=groups)
    centred = values - (np.bincount(group, values, groups) / np.maximum(sizes, 1))[group]
    pooled = (centred**2).sum() / max(len(values) - (sizes > 0).sum(), 1)
    spread = (np.bincount(group, centred**2, groups) + _POOLED_ROWS * pooled) / (sizes + _POOLED_ROWS - 1)
    clustering = design_effect(centred, group, np.unique(subjects, return_inverse=True)[1], groups)
    return (spread[group] + np.isnan(output.actual) * output.noise) * clustering


def contrast_error(output: Output, group: np.ndarray, variances: np.ndarray, weights: np.ndarray) -> float:
    """The standard error of Σ weights·values, with the error of the levels that predicted rows share."""
    predicted = weights * np.isnan(output.actual)
    exposure = np.bincount(group, predicted * output.slope, len(output.covariance))
    shared = (predicted @ output.step) ** 2 + (predicted @ output.error) ** 2
    return np.sqrt(weights**2 @ variances + exposure @ output.covariance @ exposure + shared)
