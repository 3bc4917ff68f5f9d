"""Each group's mean, and its difference from a control or from all the others, with intervals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from ctlmeta.core.zeroshot.groups import Output, Spread, contrast_spread, row_variances
from ctlmeta.data.targets.target import Target


def reach(spread: Spread, level: float, freedom: float, valid: bool = False) -> float:
    """Half the width of an interval. With `valid`, of the one that assumes no direct effect."""
    errors, quantile = spread.variances**0.5, stdtrit(freedom, (1 + level) / 2)
    if valid or not errors.min() or errors.min() == errors.max():
        return float(quantile * errors[0 if valid else -1])
    tried = quantile * np.geomspace(errors.min(), errors.max(), 200)
    return float(np.interp((1 + level) / 2, stdtr(freedom, tried[:, None] / errors) @ spread.chances, tried))


def group_rows(
    target: Target, output: Output, group: np.ndarray, subjects: np.ndarray, level: float, control: int | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Known values count as they are, and the rest as predicted.

    An interval covers the sampling of people, their noise about the prediction, and the error of the level.
    """
    unknown, values, variances = (
        np.isnan(output.actual),
        output.values,
        row_variances(output, group, subjects, output.values),
    )

    def estimate(weights: np.ndarray, people: int) -> np.ndarray:
        spread = contrast_spread(output, group, variances, weights)
        return weights @ values + reach(spread, level, people + 1) * np.array([0, -1, 1])

    for code in np.unique(group):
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
            # Events are known sooner than survivals, so under censoring the known rows are no fair sample.
            "measured_mean": seen.mean() if len(seen) and not output.partial[inside].any() else np.nan,
        }
        yield int(code), counts | dict(zip(names, [*mean.tolist(), *difference.tolist()], strict=True))
