"""Confidence intervals, from reweighting subjects and from leaving out whole groups or sites."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95
_CELLS = 10_000_000
_LEAST_SUBJECTS = 5


class Estimate(NamedTuple):
    value: float
    lower: float
    upper: float

    def within(self, reach: float) -> Estimate:
        """With no bound further from zero than is possible."""
        return Estimate(self.value, *np.clip([self.lower, self.upper], -reach, reach).tolist())


@dataclass(frozen=True)
class Resampling:
    """`weights` has a row of ones, then `draws` bootstrap rows, then one row without each group or site."""

    weights: np.ndarray
    draws: int
    subjects: np.ndarray
    units: np.ndarray | None
    inflation: float

    @classmethod
    def draw(
        cls, rng: np.random.Generator, subjects: np.ndarray, units: np.ndarray | None = None, inflation: float = 1
    ) -> Resampling:
        draws = int(np.clip(_CELLS // len(subjects), 50, 1000))
        # Exponential weights (the Bayesian bootstrap) never drop a rare class from a draw.
        parts = [np.ones((1, len(subjects))), rng.exponential(size=(draws, subjects.max() + 1))[:, subjects]]
        if units is not None:
            parts.append(units != np.arange(units.max() + 1)[:, None])
        return cls(np.vstack(parts), draws, subjects, units, inflation)

    def within(self) -> Resampling:
        """For statements about these very groups or sites, and no others."""
        return replace(self, units=None)

    def margin(self, rows: np.ndarray) -> Margin:
        """For scores of the marked rows."""
        units = None if self.units is None else 1 + self.draws + np.unique(self.units[rows])
        return Margin(self.draws, len(np.unique(self.subjects[rows])), units, self.inflation)


@dataclass(frozen=True)
class Margin:
    draws: int
    people: int
    units: np.ndarray | None  # the weightings that leave out a group or site with rows here
    inflation: float

    def interval(self, scores: np.ndarray, scale: str = "any") -> Estimate:
        """`scores` has a value for each weighting.

        People in a group share the error of its level, so groups are the sample: the variance is the
        jackknife's over groups, never less than the bootstrap's, with t on one less than their number.
        """
        value, freedom = float(scores[0]), self.people - 1
        if self.people < _LEAST_SUBJECTS or not np.isfinite(value):
            return Estimate(value, np.nan, np.nan)
        variance = scores[1 : 1 + self.draws].var() * (self.people + 1) / freedom * self.inflation
        if self.units is not None:
            if (freedom := len(self.units) - 1) < 1:
                return Estimate(value, np.nan, np.nan)
            variance = np.maximum(variance, freedom * scores[self.units].var())
        t = stdtrit(freedom, (1 + CONFIDENCE) / 2)
        reach = t * np.sqrt(variance) * np.array([-1, 1])
        if scale == "share":
            # The number of independent rows that would give this variance.
            rows = value * (1 - value) / variance if variance > 1e-20 else 0
            ends = wilson(value, rows if rows > 0 else self.people / self.inflation, t)
        elif scale == "any":
            ends = value + reach
        else:
            size = value if scale == "positive" else 1 - value
            ends = size * _skewed(reach / max(size, 1e-300))
            ends = ends if scale == "positive" else 1 - ends[::-1]
        return Estimate(value, *ends.tolist())


def wilson(share: float, rows: float, t: float) -> np.ndarray:
    half = t * np.sqrt(max(share * (1 - share), 0) * rows + t**2 / 4) * np.array([-1, 1])
    return ((share * rows + t**2 / 2 + half) / (rows + t**2)).clip(0, 1)


def _skewed(reach: np.ndarray) -> np.ndarray:
    """A mean of squares has a long right tail. Its cube root is near normal (Wilson and Hilferty)."""
    return (1 + reach / 3).clip(0, 1e6) ** 3
