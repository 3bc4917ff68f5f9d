"""Events, censored times, counts and ordered scales, drawn from a planted score."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctlmeta.core.arrays import sigmoid
from ctlmeta.errors import InputError, listing

HORIZONS = (365, 730)
RATINGS = ("poor", "fair", "good", "very good", "excellent")
_CUTS = np.array([-2.0, -0.7, 0.6, 1.9])
_WEIBULL_SHAPE, _WEIBULL_SCALE = 1.3, 900.0


class Drawn(NamedTuple):
    outcomes: dict[str, np.ndarray]
    keys: dict[str, Any]  # of a study file
    truth: dict[str, np.ndarray]  # under the names that `predict` gives its estimates
    inputs: dict[str, np.ndarray]  # known also for those whose outcome is not
    expected: dict[str, np.ndarray]  # the numbers in which a benefit is given, by the ends of their names


def censored_time(score: np.ndarray, rng: np.random.Generator) -> Drawn:
    """Weibull days with the score as log relative hazard. People drop out at random, and the study ends at 3 years."""
    time = _WEIBULL_SCALE * (rng.exponential(size=len(score)) / np.exp(score)) ** (1 / _WEIBULL_SHAPE)
    end = np.minimum(rng.exponential(3000, len(score)), 1095)
    hazards = {day: (day / _WEIBULL_SCALE) ** _WEIBULL_SHAPE * np.exp(score) for day in HORIZONS}
    risks = {f"_{day}": -np.expm1(-hazard) for day, hazard in hazards.items()}
    return Drawn(
        {"time": np.ceil(np.minimum(time, end)), "event": (time <= end).astype(int)},
        {"targets": ["time"], "horizon": list(HORIZONS), "event": {"time": "event"}},
        {f"time_risk{day}": risk for day, risk in risks.items()},
        {},
        risks,
    )


def exposed_count(score: np.ndarray, rng: np.random.Generator) -> Drawn:
    """Negative binomial visits over each person's own years, with the score as log relative rate."""
    years, rate = np.round(rng.uniform(0.5, 3, len(score)), 2), 1.5 * np.exp(score)
    visits = rng.poisson(rate * years * rng.gamma(4, 1 / 4, len(score)))
    keys = {"targets": ["visits"], "count": ["visits"], "exposure": "person_years"}
    return Drawn({"visits": visits}, keys, {"visits_rate": rate}, {"person_years": years}, {"": rate})


def ordered_scale(score: np.ndarray, rng: np.random.Generator) -> Drawn:
    """Ratings with the score as the log odds ratio of a higher one."""
    places = np.searchsorted(_CUTS, score + rng.logistic(size=len(score)))
    chances = np.diff(sigmoid(_CUTS - score[:, None]), prepend=0, append=1)
    return Drawn(
        {"rating": np.array(RATINGS, object)[places]},
        {"targets": ["rating"], "ordinal": {"rating": list(RATINGS)}},
        {f"rating_prob_{label}": own for label, own in zip(RATINGS, chances.T, strict=True)},
        {},
        {"": chances @ np.arange(len(RATINGS))},
    )


def yes_or_no(score: np.ndarray, rng: np.random.Generator) -> Drawn:
    """A relapse with the score as its log odds."""
    chance = sigmoid(score)
    outcomes = {"relapse": 1 * (rng.random(len(score)) < chance)}
    return Drawn(outcomes, {"targets": ["relapse"]}, {"relapse_prob_1": chance}, {}, {"": chance})


_DRAWS: dict[str, Callable[[np.ndarray, np.random.Generator], Drawn]] = {
    "binary": yes_or_no,
    "time": censored_time,
    "count": exposed_count,
    "ordinal": ordered_scale,
}


def draw_outcome(kind: str, score: np.ndarray, rng: np.random.Generator) -> Drawn:
    if kind not in _DRAWS:
        raise InputError(f"target_kind must be one of {listing(_DRAWS)}, or None for a number; not {kind!r}.")
    return _DRAWS[kind](score, rng)
