"""Each group's mean, and its difference from a control or from all the others, with intervals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ctlmeta.core.zeroshot.groups import Output, contrast_error, row_variances
from ctlmeta.data.targets.target import Target


def group_rows(
    target: Target, output: Output, group: np.ndarray, subjects: np.ndarray, level: float, control: int | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Known values count as they are, and the rest as predicted.

    An interval covers the sampling of people, their noise about the prediction, and the error of the level.
    """
    unknown, values, variances = np.isnan(output.actual), output.values, row_variances(output, group, subjects)

    def estimate(weights: np.ndarray, people: int) -> np.ndarray:
        error = contrast_error(output, group, variances, weights)
        return weights @ values + stdtrit(people + 1, (1 + level) / 2) * error * np.array([0, -1, 1])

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
