"""How closely the moments of two samples agree, beside how closely those of independent samples would. It is eager.

`shifts` are the differences between their means, in standard scores, and `stretches` those between the means of the
squares. A column of two values has no stretch, as its spread follows from its mean.
"""

from typing import NamedTuple

import numpy as np

_FAR, _MOST_FAR = 3.5, 0.2  # a standard score, and the share of moments past it that may be columns recoded since
_ROWS_EACH = 2  # for each moment, to estimate their covariance
_FAINT = 0.02  # the variance of a direction that rounding could swamp
_SHARE_FREE, _MOST_FREE = 0.75, 12  # of moments whose correlations are unknown, so many count as independent


class Distance(NamedTuple):
    """Between independent samples of one population, `ratio` is F on `freedom` and `spare` degrees of freedom.

    Samples of n and m rows that share k have 1 − 2k / (n + m) times that.
    """

    ratio: float
    freedom: float
    spare: float = 1e6  # of the estimate of the moments' covariance


FAR = Distance(np.inf, 1)


def distance(shifts: np.ndarray, stretches: np.ndarray, scores: np.ndarray, other_rows: int) -> Distance:
    """Where the first sample is at hand: its standard `scores` are (rows, columns), NaN where missing."""
    least, most = np.fmin.reduce(scores, axis=0), np.fmax.reduce(scores, axis=0)
    two = ((scores == least) | (scores == most) | np.isnan(scores)).all(axis=0)
    parts = np.hstack([scores, scores[:, ~two] ** 2])
    counts, centred = (~np.isnan(parts)).sum(axis=0), np.nan_to_num(parts - np.nanmean(parts, axis=0))
    lengths = np.linalg.norm(centred, axis=0)
    errors = lengths * np.sqrt((1 / counts + 1 / other_rows) / counts)
    z = np.append(shifts, stretches[~two]) / errors
    if not (near := _near(z)).any():
        return FAR
    rounding = _rounding(two * (most - least) / min(len(scores), other_rows), errors)
    z, unit = z[near], (centred / lengths)[:, near]
    correlations = unit.T @ unit
    if len(parts) >= _ROWS_EACH * len(z):
        variances, axes = np.linalg.eigh(correlations)
        squares = (z @ axes[:, variances > _FAINT]) ** 2 / variances[variances > _FAINT]
        spare = len(parts) - len(squares)  # as in Hotelling's T²
        return Distance((squares.sum() + rounding) / len(squares) * spare / len(parts), len(squares), spare)
    # Satterthwaite's degrees of freedom, less the squared correlations that chance gives.
    spread = max((correlations**2).sum() - len(z) * (len(z) - 1) / (len(parts) - 1), len(z))
    return Distance((z @ z + rounding) / len(z), len(z) ** 2 / spread)


def blind_distance(
    shifts: np.ndarray, stretches: np.ndarray, rows: int, other_rows: int, steps: np.ndarray
) -> Distance:
    """Where neither is at hand, so that the columns are taken as normal. Their means move in `steps`."""
    errors = np.sqrt((1 / rows + 1 / other_rows) * np.repeat([1, 2], [len(shifts), len(stretches)]))
    z = np.append(shifts, stretches) / errors
    if not (near := _near(z)).any():
        return FAR
    ratio = (z[near] @ z[near] + _rounding(steps, errors)) / near.sum()
    return Distance(ratio, min(_SHARE_FREE * near.sum(), _MOST_FREE))


def _near(z: np.ndarray) -> np.ndarray:
    """The moments to compare: all but a few that lie far apart, or none if many do."""
    near = abs(z) <= _FAR
    return near & ((~near).sum() <= _MOST_FAR * len(z))


def _rounding(steps: np.ndarray, errors: np.ndarray) -> float:
    """A mean that moves in steps can agree exactly by chance, so it counts as half a step off."""
    return float(((steps / 2 / errors[: len(steps)]) ** 2).sum())
