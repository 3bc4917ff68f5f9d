"""How post measures follow from pre inputs and the group, and from each other."""

from dataclasses import dataclass

import jax
import numpy as np

from ctlmeta.core.arrays import Array, namespace
from ctlmeta.core.linear.regressions import ALL_ROWS, fit_ridges, prior
from ctlmeta.core.losses import Head
from ctlmeta.data.trials.measures import People


def pre_design(people: People, groups: int) -> Array:
    xp = namespace(*people)
    return xp.column_stack([xp.ones(len(people.group)), people.pre, people.group[:, None] == np.arange(groups)])


@dataclass(frozen=True)
class PostModel:
    """A multivariate normal for a person's post measures."""

    weights: np.ndarray  # (post, 1 + pre + groups)
    covariance: np.ndarray  # (post, post), of what those leave
    counts: np.ndarray  # (groups, post), rows with each measure

    @classmethod
    def fit(cls, people: People, groups: int, earlier: list[int]) -> "PostModel":
        """`earlier` has each measure's baseline among the pre inputs, or −1."""
        design, present, inputs = pre_design(people, groups), ~np.isnan(people.post), people.pre.shape[1]
        jobs = []
        for index, baseline in enumerate(earlier):
            block = np.concatenate([[0], np.where(np.arange(inputs) == baseline, 2, 1), [3] * groups]).astype(int)
            scale = np.array([np.nan, 0.1 / max(inputs, 1), 0.3, 2.0])[block]
            jobs.append((index, ALL_ROWS, [prior(scale, block, np.where(block == 3, 100.0, 1.0))]))
        values = np.nan_to_num(people.post)
        fit = fit_ridges([design], values.T[..., None], 1.0 * present.T, 0 * people.group, Head("continuous"), jobs)
        weights = fit.weights[:, 0, 0]

        residuals = (values - design @ weights.T) * present
        pairs = present.T @ (1.0 * present)
        spread = np.sqrt(fit.noise[:, 0])
        unit = residuals / np.sqrt((residuals**2).sum(axis=0) / np.diag(pairs) + 1e-12)
        # Pairs that few rows have are shrunk more; clipping repairs what pairwise estimates break.
        correlation = unit.T @ unit / (pairs + len(earlier))
        np.fill_diagonal(correlation, 1)
        sizes, axes = np.linalg.eigh(correlation)
        covariance = (axes * sizes.clip(0.01)) @ axes.T * np.outer(spread, spread)
        return cls(weights, covariance, np.eye(groups)[people.group].T @ present)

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
        xp, expected = namespace(*people), self.expected(people)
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
