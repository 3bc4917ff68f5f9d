"""Centring and scaling that a gross outlier cannot upset."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scaling:
    """Standard scores, limited to whole numbers `low` and `high` some way past the training range."""

    center: np.ndarray
    scale: np.ndarray  # zero for a constant column
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scaling":
        """`values` is (rows, columns), NaN where missing, with a value in every column."""
        low, high = _inlying_range(values)
        inliers = np.clip(values, low, high)
        center = np.nanmean(inliers, axis=0)
        # The floor keeps a rare category from getting a huge standard score.
        scale = np.maximum(np.nanstd(inliers, axis=0), (high - low) / 12)
        scale[high - low <= 1e-13 * np.abs(center)] = 0
        margin, divisor = (high - low) / 2, np.where(scale > 0, scale, 1)
        # Rounding also keeps the extreme rows' own values out of model files.
        bounds = np.floor((low - margin - center) / divisor + 1e-6), np.ceil((high + margin - center) / divisor - 1e-6)
        return cls(center, scale, *bounds)

    def unlimited(self, values: np.ndarray) -> np.ndarray:
        return (values - self.center) / np.where(self.scale > 0, self.scale, 1)

    def standardize(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The limited scores, NaN where missing, and how many values of each column were limited."""
        scores = self.unlimited(values)
        limited = ((scores < self.low) | (scores > self.high)).sum(axis=0)
        return np.clip(scores, self.low, self.high, out=scores), limited

    def take(self, columns: np.ndarray) -> "Scaling":
        return Scaling(self.center[columns], self.scale[columns], self.low[columns], self.high[columns])


def _inlying_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The smallest and largest values that no wide gap separates from the rest.

    The range grows from the central 95% in steps, so a long tail is kept and a lone 9999 is not.
    """
    ordered = np.sort(values, axis=0)
    count, columns = (~np.isnan(values)).sum(axis=0), np.arange(values.shape[1])
    tail = np.where(count >= 10, np.maximum(count // 40, 1), 0)
    low, high = ordered[tail, columns], ordered[count - 1 - tail, columns]
    least, most = ordered[0], ordered[count - 1, columns]
    low, high = np.where(low == high, least, low), np.where(low == high, most, high)
    ends = max(int(tail.max(initial=0)), 1)
    extremes = np.concatenate([ordered[:ends], ordered[(count - 1 - np.arange(ends)[:, None]).clip(0), columns]])
    for _ in range(5):
        reach = 2 * (high - low)
        near = np.where((extremes >= low - reach) & (extremes <= high + reach), extremes, low)
        low, high = np.minimum(low, near.min(axis=0)), np.maximum(high, near.max(axis=0))
    return low, high
