"""One population model from several sites' likelihoods. A site's weights are the common ones plus its deviations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array
from ctlmeta.core.families import Aux, Gaussian
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.regressions import prior
from ctlmeta.core.sites.information import Quadratic, total

# Where the search for the sites' spread starts, in units of the score's variance: of the level, and of all slopes.
_LEVEL, _SLOPES, _STRENGTH, _COLUMN_STRENGTH = 0.05, 0.02, 0.5, 2.0
_ITERATIONS = 8
_WEAK = 0.25  # the prior variance of a weight that one site is to estimate by itself
_RANK = 1e-9
_STEADY = 0.02  # the least variance of any direction of standard scores, where sites gave different pairs of them


@dataclass(frozen=True)
class _Known(Gaussian):
    """Least squares with a noise of one."""

    def start(self, y: Array, weights: Array) -> Aux:
        return {"noise": np.ones(())}

    def update(self, aux: Aux, scores: Array, y: Array, weights: Array, freedom: Array) -> Aux:
        return aux


def as_rows(loss: Quadratic) -> tuple[np.ndarray, np.ndarray]:
    """A design and outcomes whose half sum of squares is this loss."""
    variances, axes = np.linalg.eigh(loss.curvature)
    sizes, axes = np.sqrt(variances[kept := variances > _RANK * variances[-1]]), axes[:, kept]
    return (axes * sizes).T, (loss.pull @ axes / sizes)[:, None]


def fit_stages(
    design: np.ndarray, y: np.ndarray, stages: ridge.Prior, counts: np.ndarray
) -> tuple[ridge.Fit, np.ndarray]:
    """The anchors' stages, and their shares. No rows can be held out, so Stein's estimate of their loss serves.

    The shares are exponential weights (Leung and Barron, 2006).
    """
    fit = ridge.fit(design, y, np.ones(len(y)), stages, _Known())
    weights, variance = fit.weights[:, 0], fit.variance.clip(1e-300)
    measured = (1 - fit.uncertainty[:, 0] / variance) * (fit.variance > 0)
    # A variance that is learned follows the data too, which spends more freedom.
    freedom = (measured * (1 + (1 - measured) * weights**2 * fit.unsure / variance)).sum(axis=1)
    loss = ((design @ weights.T - y) ** 2).sum(axis=0) / 2 + freedom
    shares = counts * np.exp((loss.min() - loss) / 2)
    return fit, shares / shares.sum()


def _inverse(site: Quadratic, lines: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The covariance of a site's deviations, given the common weights."""
    root = spread**0.5
    return np.linalg.inv(site.curvature[np.ix_(lines, lines)] * np.outer(root, root) + np.eye(len(lines))) * np.outer(
        root, root
    )


def discounted(sites: list[Quadratic], lines: np.ndarray, spread: np.ndarray) -> Quadratic:
    """The loss in the common weights, with deviations of these variances integrated out."""
    gains = [site.curvature[:, lines] @ _inverse(site, lines, spread) for site in sites]
    return total(
        [
            Quadratic(site.curvature - gain @ site.curvature[lines], site.pull - gain @ site.pull[lines])
            for site, gain in zip(sites, gains, strict=True)
        ]
    )


def passed_on(sites: list[Quadratic], lines: np.ndarray, spread: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """A root of the error that deviations of this `spread` leave in weights that were pooled as if there were none."""
    covariance = _inverse(total(sites), np.arange(len(variance)), variance)
    return np.vstack([spread[:, None] ** 0.5 * site.curvature[lines] @ covariance for site in sites])


def learn_spread(sites: list[Quadratic], lines: np.ndarray, variance: np.ndarray, unit: float) -> np.ndarray:
    """The variance between sites of each line's weight, by restricted marginal likelihood. `variance` is the prior's.

    The slopes first share one variance, and then each may leave that. What they share is then their harmonic mean,
    which one effect that differs widely does not move.
    """
    slopes, level = len(lines) - 1, unit * _LEVEL
    together = prior(np.full(slopes, unit * _SLOPES / slopes), np.zeros(slopes, int), _STRENGTH, intercept=level)
    apart = prior(np.ones(slopes), np.arange(slopes), _COLUMN_STRENGTH)
    spread = expected = together.scale
    for stage in [together] * ridge.ITERATIONS + [apart] * _ITERATIONS:
        if stage is apart:
            expected = np.append(level, np.full(slopes, 1 / np.mean(1 / spread[1:])))
        own = stage._replace(strength=np.append(_STRENGTH, stage.strength[1:]))
        spread = ridge.learned_variance(own, expected, *_deviations(sites, lines, variance, spread))
    return spread


def _deviations(
    sites: list[Quadratic], lines: np.ndarray, variance: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each site's, (sites, lines), and the share of each one's variance that the data have measured."""
    common, everything = discounted(sites, lines, spread), np.arange(len(variance))
    covariance, found = _inverse(common, everything, variance), []
    weights = covariance @ common.pull
    for site in sites:
        own = _inverse(site, lines, spread)
        gain = own @ site.curvature[lines]
        left = own.diagonal() + (gain @ covariance * gain).sum(axis=1)
        found.append((own @ site.pull[lines] - gain @ weights, (1 - left / spread).clip(0)))
    return np.array([each[0] for each in found]), np.array([each[1] for each in found])


class Apart(NamedTuple):
    """One site's own estimates of the lines' weights, hardly shrunk."""

    weights: np.ndarray
    root: np.ndarray  # of their errors

    @classmethod
    def of(cls, site: Quadratic, lines: np.ndarray, centre: np.ndarray, free: np.ndarray, unit: float) -> Apart:
        """Weights that are not among the `free` lines stay at the `centre`."""
        covariance = _inverse(site, lines, unit * _WEAK * free * np.where(np.arange(len(lines)) == 0, 100, 1))
        variances, axes = np.linalg.eigh(covariance)
        weights = centre[lines] + covariance @ (site.pull - site.curvature @ centre)[lines]
        return cls(weights, (axes * variances.clip(0) ** 0.5).T)


def cochran(estimates: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cochran's Q of each column against one value for all sites, and its degrees of freedom. NaN is no estimate."""
    weights, estimates = np.nan_to_num(errors**-2.0), np.nan_to_num(estimates)
    mean = (weights * estimates).sum(axis=0) / weights.sum(axis=0).clip(1e-300)
    return (weights * (estimates - mean) ** 2).sum(axis=0), (weights > 0).sum(axis=0) - 1


def completed(
    maps: list[np.ndarray], sites: list[Quadratic], lines: np.ndarray, lacking: list[np.ndarray]
) -> list[np.ndarray]:
    """The sites' maps, in which a line that a site lacks is its regression on the others at the sites that have it.

    So a site's weights are read as carrying the effects of what it left out. `lacking` marks the lines.
    """
    sums, counts = 0.0, 0.0
    for site, onto, absent in zip(sites, maps, lacking, strict=True):
        own, both = site.mapped(onto[:, lines]).curvature, np.outer(~absent, ~absent)
        sums, counts = sums + both * (own - np.outer(own[0], own[0]) / own[0, 0]), counts + both * own[0, 0]
    variances, axes = np.linalg.eigh(sums / np.maximum(counts, 1e-30))
    covariance, found = axes * variances.clip(_STEADY) @ axes.T, []
    for onto, absent in zip(maps, lacking, strict=True):
        have, onto = ~absent & (np.arange(len(lines)) > 0), onto.copy()
        slopes = np.linalg.solve(covariance[np.ix_(have, have)], covariance[np.ix_(have, absent)])
        onto[:, lines[absent]] += onto[:, lines[have]] @ slopes
        found.append(onto)
    return found
