"""Summaries of censored times that need no model. They are eager. Someone censored at an event's time outlived it."""

from typing import Any, NamedTuple

import numpy as np

LEAST_CHANCE = 0.02  # of being uncensored, so that nobody stands in for more than fifty


class KaplanMeier(NamedTuple):
    """The chance of no event, from each of the `times` on. The first entry is for before any."""

    times: np.ndarray
    survival: np.ndarray
    variance: np.ndarray  # Greenwood's, of its logarithm

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray) -> KaplanMeier:
        times, events = np.unique(time[event == 1], return_counts=True)
        risked = at_risk(time, times)
        survival, variance = np.cumprod(1 - events / risked), np.cumsum(events / risked / (risked - events).clip(1))
        return cls(np.append(-np.inf, times), np.append(1.0, survival), np.append(0.0, variance))

    def at(self, times: Any) -> np.ndarray:
        return self.survival[np.searchsorted(self.times, times, "right") - 1]

    def bounds(self, times: Any, z: float) -> np.ndarray:
        """Normal on the log–log scale, (2, times). NaN before the first event, and once nobody is left."""
        survival, variance = (own[np.searchsorted(self.times, times, "right") - 1] for own in self[1:])
        survival = np.where((survival > 0) & (survival < 1), survival, np.nan)
        return np.array([survival ** np.exp(side * z * variance**0.5 / np.log(survival)) for side in (-1, 1)])


def at_risk(time: np.ndarray, times: Any) -> np.ndarray:
    return len(time) - np.searchsorted(np.sort(time), times)


def uncensored(time: np.ndarray, event: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The Kaplan–Meier chance of not being censored before each of the times."""
    ends, censored = np.unique(time[event == 0], return_counts=True)
    outliving = len(time) - np.searchsorted(np.sort(time), ends, "right")
    return np.append(1.0, np.cumprod(outliving / (outliving + censored)))[np.searchsorted(ends, times)]


def followed(time: np.ndarray, event: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """Whether the rows say what happens by each horizon: someone was seen so long, or most would have been."""
    return (at_risk(time, horizons) > 0) | ((uncensored(time, event, horizons) >= 0.5) & (len(time) > 0))


def inverse_weights(time: np.ndarray, event: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """How many people each row stands for at each horizon: none if censored before it, NaN if not `followed` to it."""
    known = (event == 1)[:, None] | (time[:, None] >= horizons)
    weights = known / uncensored(time, event, np.minimum(time[:, None], horizons)).clip(LEAST_CHANCE)
    return np.where(followed(time, event, horizons), weights, np.nan)


def risk_residuals(time: np.ndarray, event: np.ndarray, grid: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """Whether the event had happened by each time of a rising `grid`, less a model's `risks` (rows, times) of that.

    Those who stay stand for the censored, who add the risk that the model says remained (Robins and Rotnitzky, 1992).
    So the mean is right if censoring is independent, and nearly so if instead the model is.
    """
    weights, happened = inverse_weights(time, event, grid), (event == 1)[:, None] & (time[:, None] <= grid)
    gained, lasting = np.diff(weights, axis=1, prepend=1.0), 1 - risks
    midway = np.sqrt(lasting * np.hstack([np.ones((len(time), 1)), lasting[:, :-1]])).clip(LEAST_CHANCE)
    return (happened - risks) * weights - lasting * np.cumsum(gained * (1 - 1 / midway), axis=1)


def concordance(weights: np.ndarray, time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """Harrell's C for `weights` (weightings, rows): how often, of two people, the earlier event had the higher risk.

    A tie in risk counts half. Each pair is met once, at the highest bit in which their ranks in time differ, so the
    work is n log² n.
    """
    rank, level = _ranks(2 * _ranks(time) + (event == 0)), _ranks(risk)
    agreeing, pairs, count = np.zeros(len(weights)), np.zeros(len(weights)), len(time)
    for bit in range(int(rank.max(initial=0)).bit_length()):
        late, block = (rank >> bit) & 1 == 1, (rank >> (bit + 1)) * count
        first, others = np.flatnonzero(~late & (event == 1)), np.flatnonzero(late)
        others = others[np.argsort((block + level)[others])]
        summed = np.cumsum(np.column_stack([np.zeros(len(weights)), weights[:, others]]), axis=1)
        start, below, through, end = (
            summed[:, np.searchsorted((block + level)[others], block[first] + reach)]
            for reach in (0, level[first], level[first] + 1, count)
        )
        agreeing += (weights[:, first] * ((below + through) / 2 - start)).sum(axis=1)
        pairs += (weights[:, first] * (end - start)).sum(axis=1)
    return agreeing / np.where(pairs > 0, pairs, np.nan)


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
