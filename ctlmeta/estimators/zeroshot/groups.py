"""Each group's mean, and its difference from a control or from all the others, with intervals."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ctlmeta.data.targets.target import Target
from ctlmeta.estimators.zeroshot.surrogate import design_effect


class Output(NamedTuple):
    """One score column of a target, for the rows at hand."""

    actual: np.ndarray  # in the user's units, NaN where unknown
    predicted: np.ndarray  # in the user's units
    slope: np.ndarray  # of the prediction in the group's level
    noise: np.ndarray  # variance of a person's outcome about the prediction
    step: np.ndarray  # from the prediction that the intervals are calibrated on
    covariance: np.ndarray  # (groups, groups), of the levels


def group_rows(
    target: Target, output: Output, group: np.ndarray, subjects: np.ndarray, level: float, control: int | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Known values count as they are, and the rest as predicted.

    An interval covers the sampling of people, their noise about the prediction, and the error of the level.
    """
    unknown = np.isnan(output.actual)
    values, groups = np.where(unknown, output.predicted, output.actual), len(output.covariance)
    sizes = np.bincount(group, minlength=groups)
    centred = values - (np.bincount(group, values, groups) / np.maximum(sizes, 1))[group]
    pooled = (centred**2).sum() / max(len(values) - (sizes > 0).sum(), 1)
    # Two rows' worth of the pooled spread keep a tiny or uniform group from claiming certainty.
    spread = (np.bincount(group, centred**2, groups) + 2 * pooled) / (sizes + 1)
    variances = (spread[group] + unknown * output.noise) * design_effect(centred, group, subjects)

    def estimate(weights: np.ndarray, people: int) -> np.ndarray:
        exposure = np.bincount(group, weights * unknown * output.slope, groups)
        transfer = exposure @ output.covariance @ exposure + (weights @ (unknown * output.step)) ** 2
        error = np.sqrt(weights**2 @ variances + transfer)
        return weights @ values + stdtrit(people + 1, (1 + level) / 2) * error * np.array([0, -1, 1])

    for code in np.flatnonzero(sizes):
        inside = group == code
        people, own = len(np.unique(subjects[inside])), inside / inside.sum()
        mean = target.bounded(estimate(own, people))
        others = ~inside if control is None else ~inside & (group == control)
        difference = np.full(3, np.nan)
        if others.any():
            difference = estimate(own - others / others.sum(), min(people, len(np.unique(subjects[others]))))
        names = ("mean", "lower", "upper", "difference", "difference_lower", "difference_upper")
        seen = values[inside & ~unknown]
        counts = {
            "rows": int(inside.sum()),
            "measured": len(seen),
            "measured_mean": seen.mean() if len(seen) else np.nan,
        }
        yield int(code), counts | dict(zip(names, [*mean.tolist(), *difference.tolist()], strict=True))
