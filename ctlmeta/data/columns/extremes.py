"""Values far from all others: real ones, on which a slope may rest, and slips, on which none should."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.anonymity import LEAST_PEOPLE, held_by_few

_CLEAR = 3.0  # a log Bayes factor: odds of 20 to 1
_PENALTY = 10.0  # the precision of a standardised slope's prior
_LONG_TAIL, _TAIL_START = 5.0, 3.0  # in standard deviations
_SKEWED = 4  # times as far above the median as below it
_SAMPLE = 4000


class Tails(NamedTuple):
    """Each has an entry for each column. No wide gap lies between `low` and `high`."""

    least: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray
    most: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Tails:
        """The range grows from the central 95% in steps, so a long tail is inside it and a lone 9999 is not."""
        ordered = np.sort(values, axis=0)
        count, columns = (~np.isnan(values)).sum(axis=0), np.arange(values.shape[1])
        tail = np.where(count >= 10, np.maximum(count // 40, 1), 0)
        low, high = ordered[tail, columns], ordered[count - 1 - tail, columns]
        least, most = ordered[0].copy(), ordered[count - 1, columns]
        low, high = np.where(low == high, least, low), np.where(low == high, most, high)
        ends = max(int(tail.max(initial=0)), 1)
        extremes = np.concatenate([ordered[:ends], ordered[(count - 1 - np.arange(ends)[:, None]).clip(0), columns]])
        for _ in range(5):
            reach = 2 * (high - low)
            near = np.where((extremes >= low - reach) & (extremes <= high + reach), extremes, low)
            low, high = np.minimum(low, near.min(axis=0)), np.maximum(high, near.max(axis=0))
        return cls(least, low, ordered[count // 2, columns], high, most)

    @property
    def isolated(self) -> np.ndarray:
        """The columns that have a value beyond a wide gap."""
        return (self.least < self.low) | (self.most > self.high)

    def beyond(self, values: np.ndarray) -> np.ndarray:
        return (values < self.low) | (values > self.high)


class Verdict(NamedTuple):
    """For each column."""

    kept: np.ndarray  # its isolated values count in full
    straight: np.ndarray  # the outcome follows its line out along a long tail


def judge_inputs(
    values: np.ndarray, tails: Tails, center: np.ndarray, spread: np.ndarray, people: np.ndarray, y: np.ndarray | None
) -> Verdict:
    """Three people make a tail, which is real unless the outcomes clearly leave the line there.

    One or two are more often a slip of the pen, unless the outcomes clearly follow it. `center` and `spread`
    are those of the inlying values, and `y` is (rows, outputs) with NaN.
    """
    long = np.maximum(tails.most - center, center - tails.least) > _LONG_TAIL * spread
    chosen = np.flatnonzero((tails.isolated | long) & (spread > 0))
    gain, lone = np.zeros(len(center)), np.ones(len(center), bool)
    if len(chosen):
        lone[chosen] = held_by_few(Tails(*(each[chosen] for each in tails)).beyond(values[:, chosen]), people)
    if len(chosen) and y is not None:
        margin = (tails.high - tails.low) / 2
        low = np.where(tails.isolated, tails.low - margin, center - _TAIL_START * spread)
        high = np.where(tails.isolated, tails.high + margin, center + _TAIL_START * spread)
        far = np.flatnonzero(((values[:, chosen] < low[chosen]) | (values[:, chosen] > high[chosen])).any(axis=1))
        rows = np.union1d(far[:: 1 + len(far) // _SAMPLE], np.arange(0, len(values), 1 + len(values) // _SAMPLE))
        whole, pulled = _standard(values[rows][:, chosen]), _standard(values[rows].clip(low, high))
        gain[chosen] = sum(_gain(whole, pulled, chosen, output) for output in y[rows].T)
    return Verdict(tails.isolated & (gain > np.where(lone, _CLEAR, -_CLEAR)), gain > _CLEAR)


def outcome_is_real(values: np.ndarray, people: np.ndarray, inputs: np.ndarray) -> bool:
    """Whether an outcome's isolated values go on from a long tail, or belong to people whom an input sets apart."""
    tails = Tails.of(values[:, None])
    far = tails.beyond(values[:, None])[:, 0]
    count = len(np.unique(people[far]))
    if count >= LEAST_PEOPLE and tails.high - tails.median > _SKEWED * (tails.median - tails.low):
        return True
    # Slips fall on anyone, and seldom all at one end of an input.
    low, high = np.nan_to_num(inputs[far].min(axis=0), nan=-np.inf), np.nan_to_num(inputs[far].max(axis=0), nan=np.inf)
    share = 1 - np.maximum((inputs < low).mean(axis=0), (inputs > high).mean(axis=0))
    odd = Tails.of(inputs).beyond(inputs).sum(axis=1) > 0
    # Among thousands of inputs, everyone is extreme in some.
    return bool((2 * len(share) * share**count < 0.02).any() or (odd[far].all() and odd.mean() < 0.1))


def _standard(values: np.ndarray) -> np.ndarray:
    known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centred = np.nan_to_num(values - np.nansum(values, axis=0) / known)
    return centred / np.sqrt((centred**2).sum(axis=0) / known).clip(1e-300)


def _gain(whole: np.ndarray, pulled: np.ndarray, chosen: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The log Bayes factor for each chosen column whole against pulled in, on what the other columns leave of y."""
    known = ~np.isnan(y)
    if known.sum() < LEAST_PEOPLE:
        return np.zeros(len(chosen))
    whole, pulled, y = (part[known] - part[known].mean(axis=0) for part in (whole, pulled, y))
    left = y[:, None]
    if 2 * pulled.shape[1] < len(y):
        slopes = np.linalg.solve(pulled.T @ pulled + _PENALTY * np.eye(pulled.shape[1]), pulled.T @ y)
        left = (y - pulled @ slopes)[:, None] + pulled[:, chosen] * slopes[chosen]
    return _evidence(whole, left) - _evidence(pulled[:, chosen], left)


def _evidence(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The log marginal likelihood of a line in each column of x, against no line."""
    precision = (x**2).sum(axis=0) + _PENALTY
    explained = (x * y).sum(axis=0) ** 2 / precision / ((y**2).sum(axis=0) + 1e-300)
    return -0.5 * (len(x) * np.log1p(-explained) + np.log(precision / _PENALTY))
