"""The scales on which means have symmetric errors, and on which arms are compared."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import sigmoid

_MARGIN = 0.75  # standard errors. For an arm without events that is about half an event, as in Haldane's correction.
_LEAST, _FARTHEST = 1e-9, 200.0

Curve = Callable[[np.ndarray], np.ndarray]


class Link(NamedTuple):
    """A rising map from the means between `low` and `high` to the whole line."""

    forward: Curve
    backward: Curve
    slope: Curve
    low: float = -np.inf
    high: float = np.inf

    def inside(self, mean: np.ndarray, error: np.ndarray) -> np.ndarray:
        """The mean, unless it is so near an end that its image would be all chance, or infinite."""
        margin = np.clip(_MARGIN * error, _LEAST, (self.high - self.low) / 2)
        return np.clip(mean, self.low + margin, self.high - margin)

    def bounds(self, centre: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
        """The lower and upper end, on a new first axis, where a straight line would go `reach` to either side."""
        steps = np.multiply.outer([-1, 1], reach * self.slope(centre))
        return self.backward(self.forward(centre) + steps)


IDENTITY = Link(np.asarray, np.asarray, np.ones_like)
LOG = Link(np.log, lambda x: np.exp(x.clip(-_FARTHEST, _FARTHEST)), np.reciprocal, 0.0)
LOGIT = Link(lambda p: np.log(p / (1 - p)), sigmoid, lambda p: 1 / (p * (1 - p)), 0.0, 1.0)
LOG_HAZARD = Link(
    lambda p: np.log(-np.log1p(-p)),
    lambda x: -np.expm1(-LOG.backward(x)),
    lambda p: -1 / ((1 - p) * np.log1p(-p)),
    0.0,
    1.0,
)


class Comparison(NamedTuple):
    """How arms are compared on one target, beside the difference in each of its events."""

    link: Link = IDENTITY  # on which an arm's mean has a symmetric error
    ratios: tuple[tuple[str, Link], ...] = ()  # for each event, by name
    overall: Link | None = None  # on which an arm moves all of the `cumulative` chances alike
    cumulative: np.ndarray | None = None  # (chances, events), which sums the events to those
