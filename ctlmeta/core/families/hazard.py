"""Censored times: proportional hazards, with a baseline hazard for each period of follow-up.

An event counts as having happened somewhere in its period (Prentice and Gloeckler, 1978). That likelihood is a sum
over rows, is exact however many times are tied, and needs nobody's own time once it is fitted.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ctlmeta.core.arrays import Array, namespace
from ctlmeta.core.families import drift
from ctlmeta.core.families.family import Aux, Forecast
from ctlmeta.core.families.latent import Latent, blurred
from ctlmeta.core.families.periods import PERIODS, Cells, cells, hazard_step, passed, relative

_STEPS = 2  # of the baseline in each update


@dataclass(frozen=True)
class Hazard(Latent):
    """`y` is the time in periods, from `periods.Clock`, then 1 for an event or 0 for censoring.

    `aux` has each period's cumulative `hazard` at a score of zero. A fitted model's also has the `error` variance of
    its logarithm, and the drift.
    """

    name = "time"
    score_name = "log hazard"
    ratio_name = "hazard ratio"
    description = (
        "proportional hazards, with a baseline hazard for each of up to 24 periods and a grouped-time likelihood. "
        "Each input's effect, and the risk score's, was tested for a trend over time, and given one as far as the "
        "tests showed more than chance. Competing risks count as censoring, so hazards are cause-specific"
    )

    @property
    def columns(self) -> int:
        return 2

    def check(self, y: np.ndarray) -> None:
        if ((y[:, 0] < 0) | (y[:, 0] > PERIODS)).any() or not np.isin(y[:, 1], (0, 1)).all():
            raise ValueError(f"A time is periods from 0 to {PERIODS}, as Clock.periods gives, and an event of 0 or 1.")

    def loss(self, aux: Aux, scores: Array, y: Array) -> Array:
        xp, (survived, last) = namespace(aux, scores, y), _spans(aux, y)
        ratio = relative(scores[..., 0])
        return survived * ratio - y[:, 1] * xp.log(-xp.expm1(-last * ratio))

    def derivatives(self, aux: Aux, scores: Array, y: Array) -> tuple[Array, Array]:
        survived, last = _spans(aux, y)
        found = Cells.of(survived[..., None], last[..., None], y[:, 1:], scores)
        return found.gradient, found.bend

    def coupling(self, aux: Aux, scores: Array, y: Array, weights: Array) -> Array:
        return cells(aux["hazard"], scores, y).coupling(weights)

    def start(self, y: Array, weights: Array) -> Aux:
        first = {"hazard": namespace(y, weights).full(PERIODS, 1e-3, y.dtype)}
        return self.update(first, 0 * y[:, :1], y, weights, 0.0)

    def update(self, aux: Aux, scores: Array, y: Array, weights: Array, freedom: Array) -> Aux:
        hazard = aux["hazard"]
        for _ in range(_STEPS):
            hazard = hazard_step(hazard, scores, y, weights)
        return {"hazard": hazard}

    def calibrate(self, aux: Aux, scores: Array, y: Array, weights: Array, inputs: Array) -> Aux:
        return drift.fit(self.update(aux, scores, y, weights, 0.0)["hazard"], scores, y, weights, inputs)

    def chances(self, aux: Aux, forecast: Forecast, at: Array) -> Array:
        """The risk of the event by each of the times `at`, in periods: (times,), or (rows, times)."""
        return _risk(_cumulative(aux, forecast, at)[0], forecast.blur)

    def chance_bounds(self, aux: Aux, forecast: Forecast, at: Array, level: float) -> Array:
        """Normal on the log of the cumulative hazard, with the errors of the score, the baseline and the drift."""
        reach = NormalDist().inv_cdf((1 + level) / 2) * (forecast.error + self.own_error(aux, forecast, at)) ** 0.5
        xp, cumulative = namespace(aux, forecast), _cumulative(aux, forecast, at)[0]
        return xp.stack([_risk(cumulative * relative(side * reach), forecast.blur) for side in (-1, 1)], axis=-1)

    def own_error(self, aux: Aux, forecast: Forecast, at: Array) -> Array:
        cumulative, hazards, spans = _cumulative(aux, forecast, at)
        total, trend_error = cumulative.clip(1e-30), drift.trend(aux, forecast)[1]
        clock = _summed(hazards * aux["clock"], spans) / total
        return _summed(hazards**2 * aux["error"], spans**2) / total / total + clock**2 * trend_error

    def steady(self, aux: Aux) -> Aux:
        return aux | {"drift": 0 * aux["drift"]}

    def drifting(self, aux: Aux) -> Array:
        return aux.get("drift_z")

    def strata(self, y: Array) -> Array:
        """The censored, and events in each third of the periods."""
        return y[:, 1] * (1 + y[:, 0] // (PERIODS / 3))


def _spans(aux: Aux, y: Array) -> tuple[Array, Array]:
    """The baseline hazard that each row came through, and that of its last period."""
    xp, (period, part) = namespace(aux, y), passed(y)
    hazard = xp.asarray(aux["hazard"])
    return (xp.cumsum(hazard, axis=-1) - hazard)[..., period] + part * hazard[..., period], hazard[..., period]


def _cumulative(aux: Aux, forecast: Forecast, at: Array) -> tuple[Array, Array, Array]:
    """Each row's cumulative hazard at the times, its hazard in each period, and the share of each that has passed."""
    hazards = aux["hazard"] * relative(forecast.mean + drift.trend(aux, forecast)[0] * aux["clock"])
    spans = (namespace(aux, forecast).asarray(at)[..., None] - np.arange(PERIODS)).clip(0, 1)
    return _summed(hazards, spans), hazards, spans


def _risk(cumulative: Array, blur: Array) -> Array:
    xp = namespace(cumulative, blur)
    return blurred(lambda shift: -xp.expm1(-cumulative * xp.exp(shift)), blur)


def _summed(values: Array, spans: Array) -> Array:
    return values @ spans.T if spans.ndim == 2 else (values[:, None] * spans).sum(axis=2)
