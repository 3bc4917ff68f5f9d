"""Each group's mean, and its difference from a control or from all the others, with intervals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.arrays import take
from ctlmeta.core.links import IDENTITY
from ctlmeta.core.zeroshot.groups import Output, contrast_spread, row_variances
from ctlmeta.core.zeroshot.surrogate import Surrogate
from ctlmeta.data.targets.target import Predicted, Target
from ctlmeta.estimators.intervals import reach


def outputs_of(
    target: Target,
    own: Predicted,
    given: pd.DataFrame | None,
    cell: np.ndarray,
    surrogate: Surrogate,
    design: np.ndarray,
    step: np.ndarray,
    trained: bool,
) -> Iterator[Output]:
    """One for each of the target's events. Rows that share a `cell` are to be averaged."""
    found, whole = target.summands(own, given, cell), target.summands(own, None, cell)
    unknown, by_score = np.isnan(found.actual), target.family.slope(own.aux, own.forecast.mean)
    slope, apart = found.gain * by_score, 1.0
    if target.family.latent:
        # The family's own error includes that of the level which all groups share, and `Level` has that too.
        common = np.diag(surrogate.level.covariances[0, 0]).min()
        apart = (1 - common * whole.gain**2 / (whole.error**2 + 1e-30)).clip(0) ** 0.5
    seen = whole.gain * by_score - unknown * slope, apart * (whole.error - unknown * found.error)
    parts = found.actual, found.predicted, slope, found.noise, found.gain * step, apart * found.error, found.partial
    columns = np.broadcast_arrays(*parts, *seen, unknown * slope**2 * own.forecast.blur)
    for event in range(len(target.event_names)):
        score = event % target.width
        moves = design[:, :0] if surrogate.posterior is None else design @ surrogate.posterior[score].T
        fit = moves, take(surrogate.level, score), trained and surrogate.evidence is not None
        yield Output._make([*(part[:, event] for part in columns), *fit])


def group_rows(
    target: Target, output: Output, group: np.ndarray, subjects: np.ndarray, level: float, control: int | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Known values count as they are, and the rest as predicted.

    An interval covers the sampling of people and the error of the level. A mean's also covers people's noise about
    the prediction; a difference is between populations, as an effect is.
    """
    unknown, values = np.isnan(output.actual), output.values
    variances, sampling = (row_variances(output, group, subjects, values, noisy) for noisy in (True, False))
    # Models of format 1 keep the symmetric intervals that they were released with.
    link = IDENTITY if output.level.chances is None else target.comparison.link

    def estimate(weights: np.ndarray, people: int) -> np.ndarray:
        spread = contrast_spread(output, group, sampling, weights)
        found = weights @ values + reach(spread, level, people + 1) * np.array([0, -1, 1])
        return found.clip(link.low - link.high, link.high - link.low)

    def linked(weights: np.ndarray, people: int) -> np.ndarray:
        mean, spread = weights @ values, contrast_spread(output, group, variances, weights)
        lower, upper = link.bounds(link.inside(mean, spread.variances[0] ** 0.5), reach(spread, level, people + 1))
        return np.array([mean, min(lower, mean), max(upper, mean)])

    for code in np.unique(group):
        inside = group == code
        people, own = len(np.unique(subjects[inside])), inside / inside.sum()
        mean = target.bounded(linked(own, people))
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
