"""Centring and scaling that a gross outlier cannot upset, and from which no one's value can be read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ctlmeta.core.anonymity import held_by_few
from ctlmeta.data.columns.extremes import Tails, judge_inputs

_STRAIGHT_REACH = 10  # times the training range, where the outcome has followed a long tail
_FARTHEST = 1e6


@dataclass(frozen=True)
class Scaling:
    """Standard scores, limited to round numbers `low` and `high` some way past the training range."""

    center: np.ndarray
    scale: np.ndarray  # zero for a constant column
    low: np.ndarray
    high: np.ndarray
    positive: np.ndarray  # no training value was negative
    open_ended: np.ndarray  # nothing showed whether an effect goes on past the limits

    @classmethod
    def fit(cls, values: np.ndarray, people: np.ndarray, y: np.ndarray | None = None) -> Scaling:
        """`values` is (rows, columns) and `y` (rows, outputs), NaN where missing. Each column needs a value.

        A column in which too few people differ from the rest counts as constant, as its mean would give them away.
        """
        tails = Tails.of(values)
        center, spread = _inlying_moments(values, tails)
        rare = held_by_few((values < tails.median) | (values > tails.median), people)
        center, spread = center * ~rare, spread * ~rare
        kept, straight = judge_inputs(values, tails, center, spread, people, y)
        return cls._around(values, tails, center, spread, kept, np.where(straight, _STRAIGHT_REACH, 0.5))

    @classmethod
    def of_outcome(cls, values: np.ndarray, kept: bool) -> Scaling:
        """Of one column. With `kept`, isolated values lie within the limits."""
        tails = Tails.of(values[:, None])
        return cls._around(values[:, None], tails, *_inlying_moments(values[:, None], tails), np.array([kept]), 0.5)

    @classmethod
    def pooled(cls, parts: Sequence[Scaling], rows: Any) -> Scaling:
        """Of the same columns in several tables together."""
        center, scale, low, high, positive, open_ended = np.array(
            [list(vars(each).values()) for each in parts], float
        ).swapaxes(0, 1)
        mean = np.average(center, 0, rows)
        spread = np.average(scale**2 + (center - mean) ** 2, 0, rows) ** 0.5
        low, high = (center + scale * low).min(axis=0), (center + scale * high).max(axis=0)
        limits = -_rounded_up((mean - low) / spread), _rounded_up((high - mean) / spread)
        return cls(mean, spread, *limits, np.all(positive, axis=0), np.all(open_ended, axis=0))

    @classmethod
    def _around(
        cls,
        values: np.ndarray,
        tails: Tails,
        center: np.ndarray,
        spread: np.ndarray,
        kept: np.ndarray,
        reach: np.ndarray | float,
    ) -> Scaling:
        low, high = np.where(kept, tails.least, tails.low), np.where(kept, tails.most, tails.high)
        # The floor keeps a rare category from getting a huge standard score.
        least = (high - low) / 12
        least[kept] = np.maximum(least[kept], np.nanstd(values[:, kept], axis=0))
        # Both it and the limits follow from the extreme rows' own values, so they are rounded.
        steps = np.round(2 * np.log2(np.maximum(least / np.where(spread > 0, spread, np.inf), 1)) + 1e-6)
        scale = spread * 2 ** (steps / 2)
        margin, divisor = (high - low) * reach, np.where(scale > 0, scale, np.inf)
        limits = -_rounded_up((center - low + margin) / divisor), _rounded_up((high + margin - center) / divisor)
        return cls(center, scale, *limits, tails.least >= 0, kept | ~tails.isolated)

    @property
    def two_valued(self) -> np.ndarray:
        """Whether the training values were 0 and 1, or any two such neighbours."""
        share = self.center % 1
        return np.isclose(self.scale**2, share * (1 - share)) & (self.scale > 0.05)

    def unlimited(self, values: np.ndarray) -> np.ndarray:
        return (values - self.center) / np.where(self.scale > 0, self.scale, 1)

    def standardize(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The limited scores, NaN where missing, and how many values of each column were limited."""
        scores = self.unlimited(values)
        limited = ((scores < self.low) | (scores > self.high)).sum(axis=0)
        return np.clip(scores, self.low, self.high, out=scores), limited

    def at_limit(self, scores: np.ndarray) -> np.ndarray:
        """The rows whose limited scores `opened` would change."""
        return (((scores <= self.low) | (scores >= self.high)) & self.open_ended).any(axis=1)

    def opened(self) -> Scaling:
        """Without the limits past which an effect may go on."""
        low, high = np.where(self.open_ended, -_FARTHEST, self.low), np.where(self.open_ended, _FARTHEST, self.high)
        return replace(self, low=low, high=high)

    def take(self, columns: np.ndarray | int) -> Scaling:
        return Scaling(*(getattr(self, each.name)[columns] for each in fields(self)))


def _inlying_moments(values: np.ndarray, tails: Tails) -> tuple[np.ndarray, np.ndarray]:
    inliers = np.clip(values, tails.low, tails.high)
    center = np.nanmean(inliers, axis=0)
    return center, np.nanstd(inliers, axis=0) * (tails.high - tails.low > 1e-13 * np.abs(center))


def _rounded_up(scores: np.ndarray) -> np.ndarray:
    """To a whole number up to 8, and past that to one of two steps in each doubling."""
    step = np.where(scores > 8, 2 ** np.floor(np.log2(scores.clip(1) - 1e-6) - 1), 1)
    return np.ceil(scores / step - 1e-6) * step
