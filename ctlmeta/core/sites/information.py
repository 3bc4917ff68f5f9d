"""A site's likelihood near its fit: all that pooling needs of its rows, too coarse to show any one of them."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.arrays import segment_sum
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.components import common_axes
from ctlmeta.core.linear.laplace import Likelihood

MOST_LINES = 400
_PEOPLE_PER_AXIS = 3  # with fewer, the span of the axes would be nearly that of the rows
_BEYOND_CHANCE = 3.0  # standard errors; what passes by chance then holds 3% of the correlations' noise


class Information(NamedTuple):
    """Of each output, the loss is about g·d + ½ dᵀHd, with d the weights less the `estimate`.

    The weights are those of the `lines`, the constant first, and then of the `curves`. A curve's cross-products are
    taken to be zero.
    """

    lines: np.ndarray  # places in the design of the constant, the predictors and the features
    curves: np.ndarray
    estimate: np.ndarray  # (outputs, lines + curves)
    gradient: np.ndarray
    products: np.ndarray  # (outputs, lines, lines)
    squares: np.ndarray  # (outputs, curves)

    @property
    def places(self) -> np.ndarray:
        return np.append(self.lines, self.curves)

    def covariances(self) -> np.ndarray:
        """Of each line with each score, (outputs, lines)."""
        means = self.products[:, 0] / self.products[:, :1, 0].clip(1e-30)
        centred = self.products / self.products[:, :1, :1].clip(1e-30) - means[:, None] * means[..., None]
        return np.einsum("okl,ol->ok", centred, self.estimate[:, : len(self.lines)])

    def quadratic(self, output: int) -> Quadratic:
        curvature = np.diag(np.append(np.zeros(len(self.lines)), self.squares[output]))
        curvature[: len(self.lines), : len(self.lines)] = definite(self.products[output])
        return Quadratic(curvature, curvature @ self.estimate[output] - self.gradient[output])


class Quadratic(NamedTuple):
    """The loss ½ wᵀHw − b·w."""

    curvature: np.ndarray
    pull: np.ndarray

    def mapped(self, onto: np.ndarray, factor: float = 1.0, level: float = 0.0) -> Quadratic:
        """In other weights v, where the score is `level` plus `factor` times that of w = `onto` v, roughly."""
        pull = self.pull / factor + self.curvature[:, 0] * level / factor**2
        return Quadratic(onto.T @ self.curvature @ onto / factor**2, onto.T @ pull)

    def at(self, weights: np.ndarray) -> np.ndarray:
        return ((weights @ self.curvature / 2 - self.pull) * weights).sum(axis=-1)


def total(each: list[Quadratic]) -> Quadratic:
    return Quadratic(sum(own.curvature for own in each), sum(own.pull for own in each))  # type: ignore[arg-type]


def summarise(
    design: np.ndarray,
    places: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    scores: np.ndarray,
    likelihoods: list[Likelihood],
    subjects: np.ndarray,
) -> Information:
    """Of the `places` of lines and curves. What `weights` on them leave of the `scores` is put on the lines."""
    lines, curves, parts = design[:, places[0]], design[:, places[1]], []
    both = np.hstack([lines, curves])
    for own, score, likelihood in zip(weights[:, np.append(*places)], scores.T, likelihoods, strict=True):
        products, left = likelihood.curvature(lines), lines.T @ (likelihood.bend * (score - both @ own))
        step = np.linalg.solve(ridge.gram(lines, likelihood.bend) + np.eye(lines.shape[1]), left)
        if likelihood.coupling is not None:
            # The level that a latent family's own parameters hold is as well known as a constant would be.
            means = likelihood.bend @ lines
            products = products + np.outer(means, means) / means[0]
        gradient = likelihood.gradient @ both + np.pad(products @ step - left, (0, curves.shape[1]))
        root = _design_effects(both, likelihood, subjects) ** -0.5
        first = root[: lines.shape[1]]
        squares = likelihood.bend @ curves**2 * root[len(first) :] ** 2
        parts.append(
            (own + np.pad(step, (0, len(squares))), gradient * root**2, products * np.outer(first, first), squares)
        )
    return Information(*places, *map(np.array, zip(*parts, strict=True)))


def _design_effects(design: np.ndarray, likelihood: Likelihood, subjects: np.ndarray) -> np.ndarray:
    """How many times as uncertain each column's weight is as it would be if no rows shared a subject."""
    if subjects.max() + 1 == len(subjects):
        return np.ones(design.shape[1])
    rows = design * likelihood.gradient[:, None]
    return ((segment_sum(rows, subjects, len(rows)) ** 2).sum(axis=0) / (rows**2).sum(axis=0).clip(1e-30)).clip(1)


def discreet(exact: Information, design: np.ndarray, likelihoods: list[Likelihood], people: np.ndarray) -> Information:
    """Each sum is rounded to a step at least as large as any one person's part in it.

    Between two columns of yes or no, the step is three people.
    """
    lines, count = design[:, exact.lines], people.max() + 1
    two_valued = ((lines == lines.min(axis=0)) | (lines == lines.max(axis=0))).all(axis=0)
    products, gradients = [], []
    for own, gradient, likelihood in zip(exact.products, exact.gradient, likelihoods, strict=True):
        reach = np.sqrt(segment_sum(likelihood.bend[:, None] * lines**2, people, count).max(axis=0))
        steps = np.outer(reach, reach) * np.where(np.outer(two_valued, two_valued), LEAST_PEOPLE, 1)
        means = np.outer(own[0], own[0]) / own[0, 0].clip(1e-30)
        centred = _clear(own - means, count)
        products.append(means + np.where(np.eye(len(own)), centred, _rounded(centred, steps)))
        parts = segment_sum(likelihood.gradient[:, None] * design[:, exact.places], people, count)
        gradients.append(_rounded(gradient, abs(parts).max(axis=0)))
    return exact._replace(products=np.array(products), gradient=np.array(gradients))


def _rounded(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The steps are themselves rounded up, as each is one person's."""
    steps = 2 ** (np.ceil(2 * np.log2(steps.clip(1e-30))) / 2)
    return np.round(values / steps) * steps


def _clear(centred: np.ndarray, people: int) -> np.ndarray:
    """Without the correlations that are within chance of the common axes'. So many would show who took part."""
    common, scale = _common(centred, people), centred.diagonal().clip(0) ** 0.5
    return np.where(abs(centred - common) > _BEYOND_CHANCE * np.outer(scale, scale) / people**0.5, centred, common)


def _common(centred: np.ndarray, people: int) -> np.ndarray:
    """The same diagonal, with the correlations of the population's own axes alone."""
    scale = np.sqrt(centred.diagonal().clip(1e-12 * centred.max(initial=0) + 1e-30))
    variances, axes = (each[..., ::-1] for each in np.linalg.eigh(centred / np.outer(scale, scale)))
    most = min(people // _PEOPLE_PER_AXIS, len(scale) // 2)
    count = common_axes(variances[:most].clip(1e-9), variances.sum(), people, len(scale))
    rest = variances[count:].mean()
    kept = axes[:, :count] * (variances[:count] - rest) @ axes[:, :count].T
    return np.where(np.eye(len(scale)), centred, kept * np.outer(scale, scale))


def definite(matrix: np.ndarray) -> np.ndarray:
    """Rounding leaves some directions with a curvature below zero, which is as likely to be that far above."""
    scale = np.sqrt(matrix.diagonal().clip(1e-30))
    variances, axes = np.linalg.eigh(matrix / np.outer(scale, scale))
    return axes * abs(variances) @ axes.T * np.outer(scale, scale)
