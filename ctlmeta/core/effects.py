"""An arm against its control, from their means and the covariance of those. It is eager, and knows no method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ctlmeta.core.links import IDENTITY, Link

_SIDES = np.array([1.0, -1.0])  # of the arm and its control
_ROWS_PER_INPUT = 10  # with fewer, least squares adds more noise than a penalty adds bias
_COLLINEAR = 1e-6  # of a standardised input's size
_TINY = 1e-300


class Spread(NamedTuple):
    """A mixture of errors about zero. Its first part assumes no direct effect, and has no chance beside others."""

    chances: np.ndarray
    variances: np.ndarray


# Half the width of an interval, from an error, its degrees of freedom, and whether the first part alone counts.
Reach = Callable[[Spread, float, bool], float]


class Adjustment(NamedTuple):
    """Analysis of covariance. A cell is an arm within a subgroup, and its mean is moved to the subgroup's inputs.

    The penalty depends on the shape of the inputs alone, so an adjusted mean is a weighted sum of the outcomes.
    """

    cell: np.ndarray  # (rows,)
    basis: np.ndarray  # (rows, rank), orthonormal, of the inputs within cells
    kept: np.ndarray  # (rank,), the share of each direction's slope that the penalty leaves
    gaps: np.ndarray  # (cells, rank), from the subgroup's mean inputs to the cell's, in that basis

    @classmethod
    def of(cls, inputs: np.ndarray, cell: np.ndarray, subgroup: np.ndarray) -> Adjustment:
        """`inputs` are standard scores. `subgroup` has that of each cell."""
        centres, overall = (_means(inputs, codes, len(subgroup)) for codes in (cell, subgroup[cell]))
        basis, sizes, axes = np.linalg.svd(inputs - centres[cell], full_matrices=False)
        rank, free = (sizes > _COLLINEAR * len(cell) ** 0.5).sum(), max(len(cell) - len(np.unique(cell)), 1)
        penalty = inputs.shape[1] * np.clip(_ROWS_PER_INPUT * rank / free - 1, 0, 1)
        basis, sizes, axes = basis[:, :rank], sizes[:rank], axes[:rank]
        return cls(cell, basis, sizes**2 / (sizes**2 + penalty), (centres - overall[subgroup]) @ axes.T / sizes)

    def weights(self, cells: np.ndarray) -> np.ndarray:
        """Of the rows in each of these cells' adjusted means, (cells, rows)."""
        member = self.cell == cells[:, None]
        return member / member.sum(axis=1, keepdims=True) - self.gaps[cells] * self.kept @ self.basis.T

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Of `values` (rows, events), enlarged by what the slopes have fitted of their noise."""
        centred = values - _means(values, self.cell, len(self.gaps))[self.cell]
        left = centred - self.basis * self.kept @ (self.basis.T @ centred)
        free = max(len(self.cell) - len(np.unique(self.cell)), 1)
        return left * (free / max(free - self.kept @ (2 - self.kept), 1)) ** 0.5


def _means(values: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, values.shape[1]))
    np.add.at(sums, codes, values)
    return sums / np.bincount(codes, minlength=count).clip(1)[:, None]


class Means(NamedTuple):
    """Of an arm and then its control. Errors are a mixture, as in `Spread`; most methods have one part."""

    values: np.ndarray  # (subgroups, 2, events)
    chances: np.ndarray  # (parts,)
    covariances: np.ndarray  # (parts, size, size), of the flattened values
    people: np.ndarray  # (subgroups, 2)

    def summed(self, sums: np.ndarray) -> Means:
        """Of other events, (sums, events)."""
        each = np.kron(np.eye(self.people.size), sums)
        return self._replace(values=self.values @ sums.T, covariances=each @ self.covariances @ each.T)

    def inside(self, link: Link) -> np.ndarray:
        return link.inside(self.values, np.diag(self.covariances[0]).clip(0).reshape(self.values.shape) ** 0.5)

    def reaches(self, slopes: np.ndarray, reach: Reach) -> np.ndarray:
        """Of each subgroup's Σ slopes·values: the whole mixture's and then its first part's, (2, subgroups)."""
        variances = np.diagonal(self.between(slopes), axis1=1, axis2=2).T
        pairs = list(zip(variances, self.people.min(axis=1) + 1, strict=True))
        whole, valid = (
            np.array([reach(Spread(self.chances, own), freedom, valid) for own, freedom in pairs])
            for valid in (False, True)
        )
        return np.stack([np.maximum(whole, valid), valid])

    def between(self, slopes: np.ndarray) -> np.ndarray:
        """The covariances of those sums, (parts, subgroups, subgroups)."""
        rows = (np.eye(len(slopes))[..., None, None] * slopes).reshape(len(slopes), -1)
        return rows @ self.covariances @ rows.T


class Effect(NamedTuple):
    """In each subgroup, as a difference or the log of a ratio."""

    estimates: np.ndarray  # (subgroups,)
    bounds: np.ndarray  # (2, 2, subgroups): the whole mixture's, then its first part's; lower, then upper
    interaction: float  # Wald's χ² against one effect for all subgroups


def event_effect(means: Means, event: int, link: Link, measure: Link, reach: Reach) -> Effect:
    """The arms' difference on the scale `measure`, where each arm's error is symmetric on the scale `link`.

    The arms' own intervals are combined (MOVER; Zou and Donner, 2008), so that no end is impossible. Their
    correlation is the one that gives the usual interval where the two scales are the same.
    """
    centres, chosen = means.inside(link)[..., event], np.eye(means.values.shape[2])[event]
    slopes = link.slope(centres)
    arm, control, both = (
        means.reaches((slopes * sides)[..., None] * chosen, reach) for sides in ([1, 0], [0, 1], _SIDES)
    )
    correlation = ((arm**2 + control**2 - both**2) / (2 * arm * control + _TINY)).clip(-1, 1)
    ends = link.bounds(centres, np.stack([arm, control], axis=-1) / slopes)
    # A difference can be taken at the very end of the range.
    middle = measure.forward(means.values[..., event].clip(link.low, link.high) if measure is IDENTITY else centres)
    down, up = (np.c_[[-1, 1]][..., None, None] * (measure.forward(measure.inside(ends, 0 * ends)) - middle)).clip(0)

    def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first**2 + second**2 - 2 * correlation * first * second).clip(0) ** 0.5

    estimates = middle @ _SIDES
    bounds = estimates + np.stack([-joined(down[..., 0], up[..., 1]), joined(up[..., 0], down[..., 1])], axis=1)
    bounds[0] = np.minimum(*bounds[:, 0]), np.maximum(*bounds[:, 1])
    return Effect(
        estimates, bounds, interaction(means, estimates, (measure.slope(centres) * _SIDES)[..., None] * chosen)
    )


def overall_effect(means: Means, link: Link, reach: Reach) -> Effect:
    """One shift on the scale `link` for all of the chances. Each counts by what a sample would tell of it."""
    centres = means.inside(link)
    information = 1 / (link.slope(centres) ** 2 * centres * (1 - centres)).sum(axis=1, keepdims=True)
    shares = _SIDES[:, None] * information / information.sum(axis=2, keepdims=True)
    estimates, slopes = (shares * link.forward(centres)).sum(axis=(1, 2)), shares * link.slope(centres)
    bounds = estimates + means.reaches(slopes, reach)[:, None] * np.c_[[-1, 1]]
    return Effect(estimates, bounds, interaction(means, estimates, slopes))


def interaction(means: Means, estimates: np.ndarray, slopes: np.ndarray) -> float:
    """A direct effect is taken to be one for all subgroups, so it cancels and the first part serves."""
    steps = np.diff(np.eye(len(estimates)), axis=0)
    covariance = steps @ means.between(slopes)[0] @ steps.T
    if not covariance.any():
        return np.nan
    return float(max(steps @ estimates @ np.linalg.pinv(covariance) @ steps @ estimates, 0))
