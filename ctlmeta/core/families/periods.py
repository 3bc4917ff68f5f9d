"""Follow-up cut into periods, and the likelihood of each row in each of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctlmeta.core.anonymity import LEAST_PEOPLE, landmarks, shared_rows, shared_values
from ctlmeta.core.arrays import Array, namespace, pad

PERIODS = 24  # the most; a fit always has this many, of which the last may be empty
_EVENTS_EACH = 5
# A gamma prior that only keeps a period without events, or without survivors, finite.
_PRIOR_EVENTS, _PRIOR_EXPOSURE = 0.02, 0.1
_FARTHEST = 20.0  # log hazard ratio


class Clock(NamedTuple):
    """The ends of periods with like numbers of events. No end is the time of just one or two people.

    Examples
    --------
    >>> clock = Clock.of(np.repeat([1.0, 3.0, 6.0], 20), np.ones(60))
    >>> clock.periods(np.array([1, 2, 6])).round(3).tolist()
    [1.0, 1.5, 3.0]
    """

    ends: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray, people: np.ndarray | None = None) -> Clock:
        """The last period runs to the end of follow-up. Rows with NaN are passed over."""
        crowd = LEAST_PEOPLE if people is None else shared_rows(people)
        # Events crowd into the first days of a long follow-up, so ends are blurred on the log scale.
        followed, events = (np.sort(np.log(time[(time > 0) & own]))[:, None] for own in (event >= 0, event > 0))
        ends = landmarks(followed, np.ones(1), crowd)[0]
        if count := min(len(events) // max(_EVENTS_EACH, crowd), PERIODS - 1):
            within = landmarks(events, np.arange(1, count + 1) / count, max(crowd, len(events) // count // 2))[:, 0]
            # A visit with few events must not share a period with the crowded one after it.
            visits = shared_values(events[:, 0], crowd)
            within = visits if len(visits) < PERIODS and np.isin(events, visits).mean() > 0.9 else within
            filled = np.diff(np.searchsorted(events[:, 0], within, "right"), prepend=0) >= crowd
            ends = np.append(within[filled & (within < ends)], ends)
        # Just past a tied time, so that rounding cannot move its events into the next period.
        return cls(np.exp(np.unique(ends) + 1e-9))

    def periods(self, time: np.ndarray) -> np.ndarray:
        """Times after the last end count as that end."""
        return np.interp(time, np.append(0.0, self.ends), np.arange(len(self.ends) + 1))


class Cells(NamedTuple):
    """Derivatives of the loss in the log hazard, (rows, periods)."""

    gradient: Array
    bend: Array

    @classmethod
    def of(cls, survived: Array, last: Array, event: Array, scores: Array) -> Cells:
        """`survived` and `last` are baseline hazards: that without an event, and that of an event's period."""
        xp, ratio = namespace(survived, scores), relative(scores)
        own = (last * ratio).clip(1e-12, 60)
        pull = own / xp.expm1(own)
        bend = pull * xp.where(own < 0.02, own / 2 + own**2 / 12, pull + own - 1)
        return cls(survived * ratio - event * pull, survived * ratio + event * bend)

    def information(self, weights: Array) -> Array:
        """On each period's log baseline hazard."""
        return weights @ self.bend + _PRIOR_EVENTS

    def coupling(self, weights: Array) -> Array:
        return weights[:, None] * self.bend / self.information(weights) ** 0.5


def relative(scores: Array) -> Array:
    return namespace(scores).exp(scores.clip(-_FARTHEST, _FARTHEST))


def passed(y: Array) -> tuple[Array, Array]:
    """Each row's last period, and the share of it that the row is known to have come through."""
    period = (namespace(y).ceil(y[:, 0]) - 1).clip(0, PERIODS - 1)
    return period.astype(int), (y[:, 0] - period) * (1 - y[:, 1])


def cells(hazard: Array, scores: Array, y: Array) -> Cells:
    """`scores` is (rows, 1), or (rows, periods) where they change over time."""
    (period, part), every = passed(y), np.arange(PERIODS)
    last = period[:, None] == every
    return Cells.of(hazard * ((period[:, None] > every) + last * part[:, None]), hazard, last * y[:, 1:], scores)


def hazard_step(hazard: Array, scores: Array, y: Array, weights: Array) -> Array:
    """Newton's step in the hazard itself, which stays positive. From zero it gives the actuarial estimate."""
    found = cells(hazard, scores, y)
    events, exposure = weights @ (found.bend - found.gradient), weights @ found.bend / hazard
    return (events + _PRIOR_EVENTS) / (exposure + _PRIOR_EXPOSURE)


def pooled_baseline(
    clocks: Sequence[Clock], hazards: Array, events: Array, shares: Array, common: Clock
) -> tuple[Array, Array, Array]:
    """One baseline from the sites' (sites, periods), its events, and each site's log hazard ratio to it.

    A period's hazard is that of the sites which were followed through it, so shorter follow-up lowers nothing.
    """

    def cumulative(values: Array, times: Array) -> Array:
        each = zip(clocks, values, strict=True)
        return np.array(
            [np.interp(own.periods(times), range(PERIODS + 1), np.append(0, v).cumsum()) for own, v in each]
        )

    edges, last = np.append(0, common.ends), np.array([[own.ends[-1]] for own in clocks])
    levels = np.log(cumulative(hazards, last.min(axis=0))[:, 0])
    levels, followed = levels - shares @ levels, np.diff(np.minimum(edges, last)) / np.diff(edges)
    hazard = (shares / np.exp(levels)) @ np.diff(cumulative(hazards, edges)) / (shares @ followed)
    return pad(hazard, PERIODS, fill=hazard[-1]), pad(np.diff(cumulative(events, edges)).sum(axis=0), PERIODS), levels
