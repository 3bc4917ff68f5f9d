"""How post measures follow from pre inputs and the group, and from each other."""

from typing import NamedTuple

import numpy as np
lazy import jax

from ctlmeta.core.arrays import Array, namespace, record, stack
from ctlmeta.core.families import Gaussian
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.regressions import fit_columns, prior

# Prior variances of a measure's regression: on all the pre inputs together, on its baseline, and on each group.
PRE_INPUTS, BASELINE, GROUP = 0.1, 0.3, 2.0
GROUP_STRENGTH = 100.0  # a few groups must not shrink each other's effects away
_LEAST_EIGENVALUE = 0.01  # of the measures' correlations


class People(NamedTuple):
    """Rows as arrays of standard scores."""

    group: Array
    pre: Array  # gaps hold the training mean
    post: Array  # gaps are NaN


def pre_design(people: People, groups: int) -> Array:
    xp = namespace(people)
    return xp.column_stack([xp.ones(len(people.group)), people.pre, people.group[:, None] == np.arange(groups)])


def post_stages(inputs: int, groups: int, baseline: int) -> ridge.Prior:
    block = np.append(np.arange(inputs) == baseline, [2] * groups).astype(int)
    scale = np.array([PRE_INPUTS / max(inputs, 1), BASELINE, GROUP])[block]
    return stack([prior(scale, block, np.where(block == 2, GROUP_STRENGTH, 1.0))])


def residual_covariance(residuals: Array, weights: Array, noise: Array) -> Array:
    """Pairs of measures that few rows have are shrunk more; clipping repairs what pairwise estimates break."""
    xp, count, roots = namespace(residuals, weights), len(noise), weights**0.5
    unit = roots * residuals / xp.sqrt((weights * residuals**2).sum(axis=0) / weights.sum(axis=0).clip(1e-9) + 1e-12)
    sizes, axes = xp.linalg.eigh(xp.where(np.eye(count, dtype=bool), 1.0, unit.T @ unit / (roots.T @ roots + count)))
    return (axes * sizes.clip(_LEAST_EIGENVALUE)) @ axes.T * xp.outer(noise, noise) ** 0.5


@record
class PostModel:
    """A multivariate normal for a person's post measures."""

    weights: Array  # (post, 1 + pre + groups)
    covariance: Array  # (post, post), of what those leave
    counts: Array  # (groups, post), rows with each measure

    @classmethod
    def fit(cls, people: People, weights: Array, groups: int, stages: list[ridge.Prior]) -> PostModel:
        xp, design = namespace(people, weights), pre_design(people, groups)
        values, present = xp.nan_to_num(people.post), weights[:, None] * ~xp.isnan(people.post)
        fit = fit_columns(design, values, present, Gaussian(), stages)
        slopes = fit.weights[:, 0, 0]
        covariance = residual_covariance(values - design @ slopes.T, present, fit.aux["noise"][:, 0])
        return cls(slopes, covariance, design[:, -groups:].T @ present)

    @property
    def shifts(self) -> np.ndarray:
        """Each group's effect on each measure, (groups, post)."""
        return self.weights[:, -len(self.counts) :].T

    def expected(self, people: People) -> np.ndarray:
        return pre_design(people, len(self.counts)) @ self.weights.T

    def complete(self, people: People, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fill gaps with their expectation given the person's other measures.

        Also returns the variance that the gaps leave in `post @ loadings.T`, (rows, outputs).
        """
        xp, expected = namespace(self, people, loadings), self.expected(people)
        gaps, precision = xp.isnan(people.post), xp.linalg.inv(self.covariance)
        filled = xp.where(gaps, expected, people.post)

        def given_the_rest(gap: Array, residuals: Array) -> tuple[Array, Array]:
            remaining = _inverse_among(precision, gap)
            return -residuals @ precision @ remaining, ((loadings @ remaining) * loadings).sum(axis=1)

        if xp is not np:
            shift, variance = jax.vmap(given_the_rest)(gaps, filled - expected)
            return filled + shift, variance
        variance = np.zeros((len(gaps), len(loadings)))
        for rows in _by_pattern(gaps):
            shift, variance[rows] = given_the_rest(gaps[rows[0]], filled[rows] - expected[rows])
            filled[rows] += shift
        return filled, variance


def _inverse_among(matrix: Array, chosen: Array) -> Array:
    """The inverse of the chosen rows and columns, with zeros around it."""
    if (xp := namespace(matrix, chosen)) is not np:
        block = xp.outer(chosen, chosen)
        return block * xp.linalg.inv(xp.where(block, matrix, xp.eye(len(matrix))))
    inverse, block = np.zeros_like(matrix), np.ix_(chosen, chosen)
    inverse[block] = np.linalg.inv(matrix[block])
    return inverse


def _by_pattern(gaps: np.ndarray) -> list[np.ndarray]:
    """The rows with gaps, in sets that lack the same measures."""
    incomplete = np.flatnonzero(gaps.any(axis=1))
    which = np.unique(np.packbits(gaps[incomplete], axis=1), axis=0, return_inverse=True)[1].ravel()
    return np.split(incomplete[np.argsort(which, kind="stable")], np.cumsum(np.bincount(which)))[:-1]
