"""Ridge Cox and Poisson regressions, by Newton's method. Neither likelihood has an intercept left in it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

_PENALTIES = np.logspace(6, -2, 17)
_PATIENCE = 2  # weaker penalties that are tried after the best so far
_STEPS, _HALVINGS, _TOLERANCE = 50, 30, 1e-6
_DEEPEST = -300.0  # a score, below the highest


class Likelihood(Protocol):
    def loss(self, scores: np.ndarray) -> float: ...

    def derivatives(self, scores: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature in the coefficients of `x`."""


class Cox:
    """The partial likelihood, with Efron's allowance for ties. There is one term for each event, in order of time."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self.time, self.order = time, np.argsort(time)
        self.cases = self.order[event[self.order] == 1]
        self.times = time[self.cases]
        self.first, self.last = (np.searchsorted(self.times, self.times, side) for side in ("left", "right"))
        self.gone = (np.arange(len(self.cases)) - self.first) / (self.last - self.first)  # of the tied, by then
        self.start = np.searchsorted(time[self.order], self.times)
        self.passed = np.searchsorted(self.times, time, "right")

    def loss(self, scores: np.ndarray) -> float:
        ratios = _ratios(scores)
        return np.log(self._at_risk(ratios) / ratios[self.cases]).sum()

    def derivatives(self, scores: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratios = _ratios(scores)
        totals = self._at_risk(ratios)
        means = self._at_risk(ratios[:, None] * x) / totals[:, None]
        hazard = np.append(0.0, np.cumsum(1 / totals))[self.passed]
        hazard[self.cases] -= np.bincount(self.first, self.gone / totals)[self.first]
        return (means - x[self.cases]).sum(axis=0), (x.T * ratios * hazard) @ x - means.T @ means

    def hazard(self, scores: np.ndarray, horizons: np.ndarray) -> np.ndarray:
        """Cumulative, at the highest of the scores."""
        summed = np.append(0.0, np.cumsum(1 / self._at_risk(_ratios(scores))))
        return summed[np.searchsorted(self.times, horizons, "right")]

    def _at_risk(self, values: np.ndarray) -> np.ndarray:
        """For each event, the sum over those who were still at risk."""
        later, cases = (_from_each(values[rows]) for rows in (self.order, self.cases))
        return later[self.start] - (self.gone * (cases[self.first] - cases[self.last]).T).T


class Poisson:
    """Given their total, the counts are multinomial. The slopes are those of a fit with a free intercept."""

    def __init__(self, counts: np.ndarray, exposures: np.ndarray) -> None:
        self.counts, self.exposures = counts, exposures

    def loss(self, scores: np.ndarray) -> float:
        ratios = _ratios(scores)
        return self.counts @ np.log(self.exposures @ ratios / ratios)

    def derivatives(self, scores: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = self.exposures * (ratios := _ratios(scores)) / (self.exposures @ ratios)
        centred = x - shares @ x
        return -self.counts @ centred, self.counts.sum() * (centred.T * shares) @ centred

    def rate(self, scores: np.ndarray) -> float:
        """At the highest of the scores."""
        return self.counts.sum() / (self.exposures @ _ratios(scores))


def solve(likelihood: Likelihood, x: np.ndarray, penalty: float, start: np.ndarray | None = None) -> np.ndarray:
    """The coefficients with the least loss + penalty · |β|² / 2."""

    def objective(beta: np.ndarray) -> float:
        return likelihood.loss(x @ beta) + penalty * beta @ beta / 2

    beta = np.zeros(x.shape[1]) if start is None else start
    for _ in range(_STEPS):
        gradient, curvature = likelihood.derivatives(x @ beta, x)
        gradient = gradient + penalty * beta
        step = np.linalg.solve(curvature + penalty * np.eye(len(beta)), gradient)
        if gradient @ step < _TOLERANCE:
            return beta - step
        now, tries = objective(beta), (beta - step / 2**halved for halved in range(_HALVINGS))
        if (better := next((each for each in tries if objective(each) < now), None)) is None:
            break
        beta = better
    return beta


def tuned(of_rows: Callable[[np.ndarray], Likelihood], x: np.ndarray, trains: Sequence[np.ndarray]) -> np.ndarray:
    """Coefficients at the penalty whose fits to `trains` best explain the other rows.

    A partial likelihood is no sum over rows, so theirs is that of all rows less that of the training rows
    (Verweij and van Houwelingen, 1993).
    """
    whole = of_rows(np.arange(len(x)))

    def path(train: np.ndarray) -> Iterator[float]:
        own, rows, beta = of_rows(train), x[train], None
        for penalty in _PENALTIES:
            beta = solve(own, rows, penalty, beta)
            yield whole.loss(x @ beta) - own.loss(rows @ beta)

    losses: list[float] = []
    for each in zip(*map(path, trains), strict=True):
        losses.append(sum(each))
        if len(losses) > np.argmin(losses) + _PATIENCE and losses[-1] > min(losses) + 1:
            break
    return solve(whole, x, _PENALTIES[np.argmin(losses)])


def _ratios(scores: np.ndarray) -> np.ndarray:
    return np.exp((scores - scores.max()).clip(_DEEPEST))


def _from_each(values: np.ndarray) -> np.ndarray:
    """The sum from each row to the end, and then zero."""
    return np.concatenate([np.cumsum(values[::-1], axis=0)[::-1], np.zeros((1, *values.shape[1:]))])
