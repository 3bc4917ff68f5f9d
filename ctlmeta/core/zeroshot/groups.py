"""The error of a weighted sum of people's outcomes, of which some are measured and some predicted."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.zeroshot.level import Level
from ctlmeta.core.zeroshot.surrogate import design_effect

_POOLED_ROWS = 2  # of the pooled spread, which keep a tiny or uniform group from claiming certainty


class Output(NamedTuple):
    """One of a target's events, for the rows at hand, in the user's units."""

    actual: np.ndarray  # NaN where unknown
    predicted: np.ndarray
    slope: np.ndarray  # of the prediction in the group's level
    noise: np.ndarray  # variance of a person's outcome about the prediction
    step: np.ndarray  # from the prediction that the intervals are calibrated on
    error: np.ndarray  # a further standard error of it, which all rows share
    partial: np.ndarray  # the rows that are unknown for having been censored
    moves: np.ndarray  # (rows, rank), of the score, by independent errors of the regression's slopes
    level: Level
    trained: bool  # these are the rows from which the levels were estimated

    @property
    def values(self) -> np.ndarray:
        """Known values count as they are, and the rest as predicted."""
        return np.where(np.isnan(self.actual), self.predicted, self.actual)


class Spread(NamedTuple):
    """A mixture of errors about zero. Its first part assumes no direct effect, and has no chance."""

    chances: np.ndarray
    variances: np.ndarray


def row_variances(output: Output, group: np.ndarray, subjects: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From the sampling of people, whose `values` may be less what their pre inputs explain.

    A predicted row has the larger of that and its noise. An interval then holds both the population's mean and the
    mean that these very people would have shown.
    """
    groups = len(output.level.mean)
    sizes = np.bincount(group, minlength=groups)
    centred = values - (np.bincount(group, values, groups) / np.maximum(sizes, 1))[group]
    pooled = (centred**2).sum() / max(len(values) - (sizes > 0).sum(), 1)
    spread = (np.bincount(group, centred**2, groups) + _POOLED_ROWS * pooled) / (sizes + _POOLED_ROWS - 1)
    clustering = design_effect(centred, group, np.unique(subjects, return_inverse=True)[1], groups)
    # A level of model format 1 has one part, and its intervals were calibrated on the sum.
    combined = np.add if output.level.chances is None else np.maximum
    return combined(spread[group], np.isnan(output.actual) * output.noise) * clustering


def contrast_spread(output: Output, group: np.ndarray, variances: np.ndarray, weights: np.ndarray) -> Spread:
    """Of Σ weights·values, with the errors of the levels and the slopes that predicted rows share."""
    level, unknown = output.level, np.isnan(output.actual)
    predicted, measured = (
        np.bincount(group, weights * rows * output.slope, len(level.mean)) for rows in (unknown, ~unknown)
    )
    weighted = weights * unknown
    shared = (
        (weighted @ output.step) ** 2
        + (weighted @ output.error) ** 2
        + ((weighted * output.slope @ output.moves) ** 2).sum()
    )
    chances = np.array([0.0, 1.0]) if level.chances is None else level.chances
    covariances = np.stack([level.covariance] * 2) if level.covariances is None else level.covariances
    # The measured rows' noise is in the levels too, so in a difference from those rows it cancels.
    of_levels = covariances @ (predicted + 2 * output.trained * measured) @ predicted
    sampling = weights**2 @ variances
    return Spread(chances, np.maximum(sampling + of_levels, weighted**2 @ variances) + shared)
