"""Numbers: squared error with a learned noise, and conformal intervals."""

from dataclasses import dataclass

from ctlmeta.core.arrays import Array, namespace
from ctlmeta.core.families import conformal
from ctlmeta.core.families.family import Aux, Unlinked

_START_NOISE = 0.5  # with it, the loss is the plain squared error
_PRIOR_SQUARES, _PRIOR_ROWS = 0.1, 0.5  # so that a fit which passes through every row still has some noise
_LEAST_NOISE = 1e-4
_ONE_SD = 0.6827


@dataclass(frozen=True)
class Gaussian(Unlinked):
    name = "continuous"
    scaled = True

    def loss(self, aux: Aux, scores: Array, y: Array) -> Array:
        return 0.5 * (scores - y)[..., 0] ** 2 / aux["noise"]

    def derivatives(self, aux: Aux, scores: Array, y: Array) -> tuple[Array, Array]:
        noise = (xp := namespace(aux, scores)).asarray(aux["noise"])[..., None, None]
        return (scores - y) / noise, xp.ones_like(scores) / noise

    def variance(self, aux: Aux, mean: Array, doubt: Array) -> Array:
        lower, upper = self.interval(aux, mean, doubt, _ONE_SD).T
        return ((upper - lower)[:, None] / 2) ** 2

    def start(self, y: Array, weights: Array) -> Aux:
        return {"noise": namespace(y, weights).asarray(_START_NOISE, y.dtype)}

    def update(self, aux: Aux, scores: Array, y: Array, weights: Array, freedom: Array) -> Aux:
        squares, rows = ((scores - y)[..., 0] ** 2 * weights).sum(axis=-1), (weights.sum(axis=-1) - freedom).clip(0)
        return {"noise": ((squares + _PRIOR_SQUARES) / (rows + _PRIOR_ROWS)).clip(_LEAST_NOISE)}

    def calibrate(self, aux: Aux, scores: Array, y: Array, weights: Array, inputs: Array) -> Aux:
        return conformal.fit(scores[:, 0], y[:, 0], weights) | self.update(aux, scores, y, weights, 0.0)

    def widened(self, aux: Aux, variance: float) -> Aux:
        noise = aux["noise"] + variance
        return aux | {"noise": noise, "spreads": aux["spreads"] * (noise / aux["noise"]) ** 0.5}

    def interval(self, aux: Aux, mean: Array, doubt: Array, level: float) -> Array:
        return conformal.bounds(aux, mean[:, 0], doubt[:, 0], level)

    def quantile(self, aux: Aux, mean: Array, doubt: Array, chance: Array) -> Array:
        return conformal.quantile(aux, mean[:, 0], doubt[:, 0], chance)

    def unit(self, aux: Aux) -> Array:
        return aux["noise"] ** 0.5
