"""What a function's output is: a prediction of an outcome, a score on a scale of its own, or features."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctlmeta.core.agreement import Agreement, left_over
from ctlmeta.core.ctl.features import spread_sample
from ctlmeta.core.families import Bernoulli, Categorical
from ctlmeta.core.links import IDENTITY, LOG, LOG_HAZARD, LOGIT
from ctlmeta.data.targets.target import Target, heads_of
from ctlmeta.estimators.base import LEAST_ROWS

_LINKS = {"identity": IDENTITY, "log": LOG, "logit": LOGIT, "log hazard": LOG_HAZARD}
_SHARES = "shares"  # a column for each class
_NEAREST = 1e-4  # to an end of a link's range
_MOST_ROWS = 1000  # with more, any score would show some misfit
_CLEAR_TREND, _CLEAR_MISFIT = 2.33, 9.21  # each has a chance of 1%
_LEAST_GAIN = 2.0  # with which a weaker trend counts, as the values had its slope and level beforehand


@dataclass(frozen=True)
class Reading:
    """How a function's output becomes scores. Without a `target`, their scale is learned with the fit."""

    link: str
    target: Target | None = None

    def scores(self, values: np.ndarray) -> np.ndarray:
        if self.link == _SHARES:
            return as_logits(values)
        link = _LINKS[self.link]
        return link.forward(values.clip(link.low + _NEAREST, link.high - _NEAREST))


class Local(NamedTuple):
    """The rows that a model is being fitted to."""

    people: np.ndarray
    targets: Sequence[Target] = ()
    y: np.ndarray = np.empty(0)
    inputs: Callable[[], np.ndarray] = lambda: np.empty(0)  # the local ones, in standard scores


def find_reading(values: np.ndarray, local: Local, vouched: bool) -> Reading | None:
    """From the training rows; None for features. `vouched` says that the values are predictions of something."""
    tried = list(_tried(values, local, vouched))
    for reading, found in sorted(tried, key=lambda each: each[1].misfit):
        if found.misfit < _CLEAR_MISFIT and (vouched or found.gain > 0):
            return reading
    return Reading(max(tried, key=lambda each: abs(each[1].trend))[0].link) if tried else None


def as_logits(probabilities: np.ndarray) -> np.ndarray:
    """One column for two classes, and one for each of more."""
    classes = probabilities.shape[1]
    return Categorical(classes).link({}, probabilities) if classes > 2 else Bernoulli().link({}, probabilities[:, -1:])


def _tried(values: np.ndarray, local: Local, vouched: bool) -> Iterator[tuple[Reading, Agreement]]:
    """The readings under which the values predict, and more than all else that the local inputs add."""
    if values.ndim != 2:
        return
    for target, head in zip(local.targets, heads_of(local.targets), strict=True):
        rows = np.flatnonzero(np.isfinite(values).all(axis=1) & ~np.isnan(local.y[:, head.y_columns]).any(axis=1))
        rows = rows[spread_sample(len(rows), _MOST_ROWS)]
        for link in _links(values[rows], target) if target.scale and len(rows) >= LEAST_ROWS else ():
            reading, y = Reading(link, target), local.y[rows, head.y_columns]
            scores = (reading.scores(values[rows]) - target.center) / target.scale
            found = Agreement.of(target.family, scores, y)
            predicts = abs(found.trend) > _CLEAR_TREND or found.gain > _LEAST_GAIN
            if vouched or (predicts and found.trend**2 > _rest(target, scores, y, local, rows)):
                yield reading, found


def _rest(target: Target, scores: np.ndarray, y: np.ndarray, local: Local, rows: np.ndarray) -> float:
    """Shares of several classes that agree with the outcome are no features."""
    return left_over(target.family, scores / scores.std(), y, local.inputs()[rows]) if target.width == 1 else 0.0


def _links(values: np.ndarray, target: Target) -> list[str]:
    """Those that could turn the values into the target's scores: they are its means, or its scores already."""
    if values.shape[1] > 1:
        shares = values.min() >= 0 and np.allclose(values.sum(axis=1), 1, atol=1e-3)
        return [_SHARES] if shares and target.family.shares and values.shape[1] == len(target.labels) else []
    own = target.comparison.overall or target.comparison.link
    possible = [own] if own.low <= values.min() and values.max() <= own.high else []
    return [name for name, link in _LINKS.items() if link in (IDENTITY, *possible)] if target.width == 1 else []
