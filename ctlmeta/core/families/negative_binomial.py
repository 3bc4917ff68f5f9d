"""Counts: a negative binomial with a log link, whose variance is μ + αμ². A dispersion α of zero is the Poisson."""

from dataclasses import dataclass

import numpy as np

from ctlmeta.core.arrays import Array, namespace, softmax
from ctlmeta.core.families.family import Aux, Family

LEAST_MEAN = 1e-3  # that a blend claims, or that is turned into a log rate
MOST_COUNT = 1e12  # whose square still fits single precision
_FARTHEST = 30.0  # log rate
_LEAST_DISPERSION, _MOST_DISPERSION = 1e-8, 100.0
_MOMENT_STEPS = 4
_COARSE = np.geomspace(_LEAST_DISPERSION, _MOST_DISPERSION, 24)  # dispersions, a factor of e apart
_FINE = np.exp(np.linspace(-1, 1, 61))  # factors about the best of those
_CALIBRATING_ROWS = 20_000
_LEAST_ROWS_LEFT = 0.05  # share of the rows, however much freedom a fit has spent
_MOST_NOISE = 4.0  # a logit's: rarer counts do not have larger effects
_SHIFT_SPREAD = 0.2  # a prior, so that a few rows cannot undo a level that an upstream model knows
_MOST_DOUBT = 1.0  # a gamma of more variance piles up at zero, and its interval would narrow
_CELLS, _BLOCK = 256, 512  # of a row's distribution, and the rows that are tabulated at once
_COARSE_SHARE = 0.99  # of the tails that an interval may miss, where wide cells make chances approximate
_REACH, _TAIL_REACH = 7.0, 16.0  # of the cells: in standard deviations, and in lengths of the geometric tail


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """`aux` has the `dispersion`, and the `noise` that a row at the mean rate leaves in its log rate.

    If `exposed`, `y` has each row's exposure after its count, best near one, and a mean is a rate.
    """

    exposed: bool = False

    name = "count"
    score_name = "log rate"
    ratio_name = "rate ratio"
    description = (
        "a negative binomial likelihood with a log link. Its prediction intervals are that distribution's, "
        "with the dispersion of held-out rows"
    )

    @property
    def columns(self) -> int:
        return 1 + self.exposed

    def loss(self, aux: Aux, scores: Array, y: Array) -> Array:
        return _misfit(*self._counted(scores, y), aux["dispersion"])[..., 0]

    def derivatives(self, aux: Aux, scores: Array, y: Array) -> tuple[Array, Array]:
        scores, y = self._counted(scores, y)
        mean, dispersion = self.mean(aux, scores), namespace(aux).asarray(aux["dispersion"])[..., None, None]
        excess = 1 + dispersion * mean
        return (mean - y) / excess, mean / excess * ((1 + dispersion * y) / excess)

    def mean(self, aux: Aux, scores: Array, variance: Array = 0.0) -> Array:
        return namespace(scores, variance).exp((scores + variance / 2).clip(-_FARTHEST, _FARTHEST))

    def link(self, aux: Aux, mean: Array) -> Array:
        return namespace(mean).log(self.valid(mean))

    def slope(self, aux: Aux, mean: Array) -> Array:
        return mean

    def variance(self, aux: Aux, mean: Array, doubt: Array) -> Array:
        return mean + _with_doubt(aux["dispersion"], doubt) * mean**2

    def start(self, y: Array, weights: Array) -> Aux:
        first = {"dispersion": namespace(y, weights).ones((), y.dtype)}
        return self.update(first, self.origin(y, weights) + 0 * y[:, :1], y, weights, 0.0)

    def origin(self, y: Array, weights: Array) -> Array:
        return self.link({}, weights @ y[:, :1] / (weights @ self._exposure(y)).clip(1e-9))

    def update(self, aux: Aux, scores: Array, y: Array, weights: Array, freedom: Array) -> Aux:
        """By moments, so that standard errors hold whatever the shape: each row estimates α by ((y − μ)² − μ) / μ²."""
        scores, y = self._counted(scores, y)
        mean, dispersion = self.mean(aux, scores)[:, 0], aux["dispersion"]
        rows = weights.sum().clip(1e-9)
        left = (1 - freedom / rows).clip(_LEAST_ROWS_LEFT)
        for _ in range(_MOMENT_STEPS):
            excess = 1 + dispersion * mean
            surplus = weights @ (((y[:, 0] - mean) / excess) ** 2 / left - mean / excess / excess)
            dispersion = (surplus / (weights @ (mean / excess) ** 2 + 1e-12)).clip(_LEAST_DISPERSION, _MOST_DISPERSION)
        noise = dispersion + 1 / self.valid(weights @ y[:, 0] / rows)
        return {"dispersion": dispersion, "noise": noise.clip(max=_MOST_NOISE)}

    def shift(self, aux: Aux, scores: Array, y: Array, weights: Array) -> Array:
        """Log rates that are drawn together have a lower mean rate. One Newton step gives it back."""
        gradient, curvature = self.derivatives(aux, scores, y)
        return -(weights @ gradient) / (weights @ curvature + 1 / _SHIFT_SPREAD**2)

    def calibrate(self, aux: Aux, scores: Array, y: Array, weights: Array, inputs: Array) -> Aux:
        """By likelihood, which heeds the shape that intervals need, such as many zeros. A coarse grid, then a fine."""
        xp, kept = namespace(scores, y, weights), self.update(aux, scores, y, weights, 0.0)
        scores, y = self._counted(scores, y)
        rows = xp.argsort(weights <= 0, stable=True)[:_CALIBRATING_ROWS]
        coarse = xp.asarray(_COARSE, y.dtype)
        best = coarse[(weights[rows] @ _log_chance(scores[rows], y[rows], coarse)).argmax()]
        fine = best * xp.asarray(_FINE, y.dtype)
        return kept | {"dispersion": softmax(weights[rows] @ _log_chance(scores[rows], y[rows], fine)) @ fine}

    def widened(self, aux: Aux, variance: float) -> Aux:
        return aux | {"dispersion": _with_doubt(aux["dispersion"], np.asarray(variance))}

    def interval(self, aux: Aux, mean: Array, doubt: Array, level: float) -> Array:
        """Doubt adds to the dispersion. What is too much for that stretches both ends, on the log scale."""
        xp = namespace(aux, mean, doubt)
        stretch, dispersion = (doubt**0.5 - _MOST_DOUBT**0.5).clip(0), _with_doubt(aux["dispersion"], doubt)
        scores = (self.link(aux, mean) + stretch).clip(max=_FARTHEST)
        bounds = xp.concatenate([_bounds(scores[rows], dispersion[rows], level) for rows in _blocks(len(mean))])
        return xp.concatenate([xp.floor(bounds[:, :1] * xp.exp(-2 * stretch)), bounds[:, 1:]], axis=1)

    def quantile(self, aux: Aux, mean: Array, doubt: Array, chance: Array) -> Array:
        xp, scores, dispersion = (
            namespace(aux, mean, doubt),
            self.link(aux, mean),
            _with_doubt(aux["dispersion"], doubt),
        )
        tables = ((chance[rows, None], *_tabulate(scores[rows], dispersion[rows])[::-1]) for rows in _blocks(len(mean)))
        return xp.floor(xp.concatenate([_interpolate(*each)[:, 0] for each in tables]))

    def unit(self, aux: Aux) -> Array:
        return aux["noise"] ** 0.5

    def response(self, aux: Aux, y: Array, weights: Array) -> Array:
        """The overall rate plus a row's surplus over a usual exposure, as a brief one would make its own rate wild."""
        rate, exposure = self.mean(aux, self.origin(y, weights)), self._exposure(y)
        return rate + (y[:, :1] - rate * exposure) * weights.sum() / (weights @ exposure).clip(1e-9)

    def valid(self, mean: Array) -> Array:
        return mean.clip(LEAST_MEAN)

    def strata(self, y: Array) -> Array:
        return y[:, 0]

    def _exposure(self, y: Array) -> Array:
        return y[:, 1:].clip(1e-12) if self.exposed else 1 + 0 * y

    def _counted(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """The log of each row's expected count, and its count."""
        return scores + namespace(y).log(self._exposure(y)), y[:, :1]


def _blocks(rows: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, max(rows, 1), _BLOCK)]


def _with_doubt(dispersion: Array, doubt: Array) -> Array:
    """The dispersion of a count whose log rate has a normal error of this variance."""
    return dispersion + (1 + dispersion) * namespace(dispersion, doubt).expm1(doubt.clip(max=_MOST_DOUBT))


def _misfit(scores: Array, y: Array, dispersion: Array) -> Array:
    """The negative log likelihood, less that at a mean of max(y, 1). Whole, it would drown in rounding at large y."""
    xp, near = namespace(scores, y, dispersion), y.clip(1)
    gap, odds = scores.clip(-_FARTHEST, _FARTHEST) - xp.log(near), dispersion * near
    return _log_mixture(odds, gap) / dispersion + y * _log_mixture(1 / odds, -gap)


def _log_mixture(odds: Array, gap: Array) -> Array:
    """log((1 + odds · exp gap) / (1 + odds)), exact at both ends."""
    xp = namespace(odds, gap)
    rise = odds / (1 + odds) * xp.expm1(gap)
    low = xp.log(1 / (1 + odds) + odds / (1 + odds) * xp.exp(gap))
    return xp.where(rise > -0.5, xp.log1p(rise.clip(-0.5)), low)


def _log_chance(scores: Array, y: Array, dispersion: Array) -> Array:
    """The log probability of y, in Loader's form."""
    xp, near, size = namespace(scores, y, dispersion), y.clip(1), 1 / dispersion
    peak = _stirling_error(near + size) - _stirling_error(near) - _stirling_error(size)
    peak = peak - 0.5 * (xp.log(2 * np.pi * near) + xp.log1p(dispersion * near))
    return xp.where(y > 0, peak, -size * xp.log1p(dispersion)) - _misfit(scores, y, dispersion)


def _stirling_error(x: Array) -> Array:
    """log x! less Stirling's formula. The series is taken at x + 1, where it holds for any positive x."""
    inverse = 1 / (x + 1)
    series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    return series + (x + 0.5) * namespace(x).log1p(1 / x) - 1


def _tabulate(scores: Array, dispersion: Array) -> tuple[Array, Array]:
    """Whole numbers, and the chance of a count below each. They are one apart, and further along a long range."""
    xp = namespace(scores, dispersion)
    mean, steps = xp.exp(scores), xp.arange(_CELLS + 1, dtype=scores.dtype)
    tail = 1 + dispersion * mean
    reach = _REACH * xp.sqrt(mean * tail)
    least = xp.floor(mean - reach).clip(0)
    spare = (mean - least + reach + _TAIL_REACH * tail - _CELLS).clip(0)
    mode = 1 + mean * (1 - dispersion).clip(0)  # cells are even up to about here, and then grow in proportion
    edges = least + steps + xp.floor(mode * xp.expm1(steps / _CELLS * xp.log1p(spare / mode)))
    widths = xp.diff(edges, axis=1)
    summed = xp.cumsum(widths * xp.exp(_log_chance(scores, edges[:, :-1] + (widths - 1) / 2, dispersion)), axis=1)
    return edges, xp.concatenate([0 * mean, summed / summed[:, -1:]], axis=1)


def _bounds(scores: Array, dispersion: Array, level: float) -> Array:
    """From equal tails. Whole numbers leave some of a tail unspent, so each end then gives up what the other spares."""
    xp, (edges, below) = namespace(scores, dispersion), _tabulate(scores, dispersion)
    missed = (1 - level) * xp.where(edges[:, -1:] - edges[:, :1] > _CELLS, _COARSE_SHARE, 1.0)
    lower = xp.floor(_interpolate(missed / 2, below, edges))
    past = xp.ceil(_interpolate(_interpolate(lower, edges, below) + (1 - missed), below, edges))
    lower = xp.maximum(lower, xp.floor(_interpolate(_interpolate(past, edges, below) - (1 - missed), below, edges)))
    return xp.concatenate([lower, xp.maximum(past - 1, lower)], axis=1)


def _interpolate(at: Array, xs: Array, ys: Array) -> Array:
    """Along each row, at one point (rows, 1)."""
    xp = namespace(at, xs, ys)
    cell = ((xs < at).sum(axis=1, keepdims=True) - 1).clip(0, _CELLS - 1)
    x0, x1, y0, y1 = (xp.take_along_axis(each, cell + side, axis=1) for each in (xs, ys) for side in (0, 1))
    return y0 + (y1 - y0) * ((at - x0) / (x1 - x0).clip(1e-30)).clip(0, 1)
