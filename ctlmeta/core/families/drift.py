"""Hazards that are not proportional: a test for effects that drift over time, and the drift where it is found.

A row's log hazard is its score plus a trend times the clock. The clock rises evenly with the share of the events
that have happened, and has mean zero over them, so the score stays the average log hazard ratio.
"""

from statistics import NormalDist

import numpy as np

from ctlmeta.core.arrays import Array, inverse_root, namespace
from ctlmeta.core.families.family import Aux, Forecast
from ctlmeta.core.families.periods import PERIODS, Cells, cells, hazard_step, passed
from ctlmeta.core.losses import masked_mean

ALPHA = 0.05  # half for the score, and half shared among the inputs
_MOST = 60  # columns that may drift
_REACH = 3.0  # standard scores, past which a column's drift grows no more
_STEPS = 4


def fit(hazard: Array, scores: Array, y: Array, weights: Array, inputs: Array) -> Aux:
    """The baseline with its drift. `drift_z` is each column's test, the score's first, and zero where it passed."""
    xp, events = (
        namespace(hazard, scores, y, weights),
        weights * y[:, 1] @ (passed(y)[0][:, None] == np.arange(PERIODS)),
    )
    aux = {"clock": _clock(events), "centre": masked_mean(scores[:, 0], weights)}
    columns = _columns(aux, scores, inputs)
    z, information = trend_tests(cells(hazard, scores, y), weights, columns, aux["clock"])
    chosen, excess = xp.argsort(-abs(z), stable=True)[:_MOST], (z**2 - _critical(inputs.shape[1]) ** 2).clip(0)
    # Trends share the prior variance that their tests show beyond chance, and one that fails its test has more.
    spread = (((z**2).sum() - (z != 0).sum()).clip(0) / information.sum() + excess / information)[chosen] ** 0.5
    position, design = 0 * spread, columns[:, chosen] * spread
    for _ in range(_STEPS):
        found = cells(hazard, scores + (design @ position)[:, None] * aux["clock"], y)
        coupled = design.T @ (found.coupling(weights) * aux["clock"])
        root = inverse_root(design.T * (weights * (found.bend @ aux["clock"] ** 2)) @ design - coupled @ coupled.T)
        position = position - root.T @ root @ (weights * (found.gradient @ aux["clock"]) @ design + position)
        for _ in range(2):
            hazard = hazard_step(hazard, scores + (design @ position)[:, None] * aux["clock"], y, weights)
    places = 1.0 * (chosen[:, None] == np.arange(len(z)))
    return aux | {
        "hazard": hazard,
        "error": 1 / found.information(weights).clip(1),
        "drift": position * spread @ places,
        "drift_error": root * spread @ places,
        "drift_z": z * (excess > 0),
    }


def untested(hazard: Array, events: Array, inputs: int) -> Aux:
    """A baseline without drift, for a model of so many inputs."""
    none = {"centre": np.zeros(()), "drift": np.zeros(1 + inputs), "drift_error": np.zeros((1, 1 + inputs))}
    return none | {"hazard": hazard, "error": 1 / events.clip(1), "clock": _clock(events)}


def _clock(events: Array) -> Array:
    return 12**0.5 * ((namespace(events).cumsum(events) - events / 2) / events.sum().clip(1e-9) - 0.5)


def trend(aux: Aux, forecast: Forecast) -> tuple[Array, Array]:
    """Each row's change in log hazard for one unit of the clock, and the variance of that. Both are (rows, 1)."""
    columns = _columns(aux, forecast.mean, forecast.inputs)
    return columns @ aux["drift"][:, None], ((columns @ aux["drift_error"].T) ** 2).sum(axis=1, keepdims=True)


def trend_tests(found: Cells, weights: Array, columns: Array, clock: Array) -> tuple[Array, Array]:
    """Grambsch and Therneau's (1994) score test of each column: its z, and the information on its trend."""
    weighted = columns.T * weights
    sums = weighted @ found.bend
    spread = ((weighted * columns.T) @ found.bend - sums**2 / found.information(weights)).clip(1e-12)
    centred = clock - (spread @ clock / spread.sum(axis=1))[:, None]
    information = (spread * centred**2).sum(axis=1) + 1e-9
    # A rare label has too few events for the normal approximation, and its residuals are then the larger.
    rows = (columns.T - (sums.sum(axis=1) / found.information(weights).sum())[:, None]) * (centred @ found.gradient.T)
    score = -((weighted @ found.gradient) * centred).sum(axis=1)
    return score / namespace(rows).maximum(information, rows**2 @ weights) ** 0.5, information


def _critical(inputs: int) -> np.ndarray:
    levels = ALPHA / 2 / np.append(1, np.full(inputs, inputs))
    return -np.array([NormalDist().inv_cdf(level / 2) for level in levels])


def _columns(aux: Aux, scores: Array, inputs: Array) -> Array:
    return namespace(aux, scores, inputs).concatenate([scores - aux["centre"], inputs], axis=1).clip(-_REACH, _REACH)
