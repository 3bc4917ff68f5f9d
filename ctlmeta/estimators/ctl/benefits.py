"""Risks and benefits with intervals: the posterior's errors in the scores, carried to an outcome's own scale."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core import ctl
from ctlmeta.core.ctl.model import drift_inputs
from ctlmeta.core.families import Aux, Forecast
from ctlmeta.core.links import LOGIT
from ctlmeta.data.targets.target import Predicted, Target

_SUREST = 1e-9
_BLOCK_VALUES = 4_000_000


class Scored(NamedTuple):
    """One target's scores in some rows, and what follows from them."""

    target: Target
    number: int
    model: ctl.Model
    table: pd.DataFrame
    inputs: ctl.Inputs
    scores: np.ndarray  # (rows, width)

    @property
    def columns(self) -> slice:
        return self.model.heads[self.number].columns

    def rows(self, rows: np.ndarray | slice) -> Scored:
        return self._replace(table=self.table.iloc[rows], inputs=self.inputs.rows(rows), scores=self.scores[rows])

    def predicted(self, shift: np.ndarray | float = 0.0, aux: Aux | None = None) -> Predicted:
        aux = self.model.aux[self.number] if aux is None else aux
        mean = self.target.family.mean(aux, self.scores + shift)
        return Predicted(aux, Forecast(mean, 0 * mean, inputs=drift_inputs(self.inputs)), self.table)

    def expected(self, shift: np.ndarray | float = 0.0, aux: Aux | None = None) -> np.ndarray:
        return self.target.expected(self.predicted(shift, aux))

    def errors(self) -> np.ndarray:
        """A root (rows, width, rank) of the scores' errors."""
        return self.model.score_errors(self.inputs)[:, self.columns]

    def own_error(self) -> np.ndarray:
        """The variance (rows, events) that a baseline hazard adds to the score behind each event."""
        aux, forecast, _ = self.predicted()
        return self.target.family.own_error(aux, forecast, self.target.points) + 0 * self.expected()

    def steps(self, sizes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """What is expected with each score column in turn moved down and up by `sizes` (rows, width)."""
        return ((self.expected(-sizes * one), self.expected(sizes * one)) for one in np.eye(sizes.shape[1]))

    def gains(self, variance: np.ndarray) -> np.ndarray:
        """The slope of each event in each score, over a standard error to either side: (rows, width, events)."""
        sizes = variance**0.5 + 1e-6
        return np.stack([high - low for low, high in self.steps(sizes)], axis=1) / (2 * sizes[..., None])

    def blocks(self) -> Iterator[Scored]:
        """A few rows at a time, as their errors have many parts."""
        size = max(_BLOCK_VALUES // (1000 + 20 * self.inputs.x.shape[1] + 100 * len(self.model.posterior)), 1)
        return (self.rows(slice(start, start + size)) for start in range(0, len(self.scores), size))


def risk_bounds(scored: Scored, level: float) -> np.ndarray:
    """Of each label's probability, (rows, labels, 2). They are normal on the scale of its log odds."""

    def logits(expected: np.ndarray) -> np.ndarray:
        return LOGIT.forward(scored.target.probabilities(expected).clip(_SUREST, 1 - _SUREST))

    def bounds(own: Scored) -> np.ndarray:
        sizes = own.model.score_variance(own.inputs)[:, own.columns] ** 0.5
        variance = sum((logits(high) - logits(low)) ** 2 / 4 for low, high in own.steps(sizes))
        error = (variance + own.target.family.label_error(own.model.aux[own.number])) ** 0.5
        return LOGIT.backward(logits(own.expected())[..., None] + error[..., None] * _ends(level))

    return np.concatenate(list(map(bounds, scored.blocks())))


def benefits(arm: Scored, control: Scored, level: float) -> np.ndarray:
    """The outcome under an arm less that under the control, then its bounds: (rows, the target's gauges, 3)."""
    return np.concatenate([_benefits(*pair, level) for pair in zip(arm.blocks(), control.blocks(), strict=True)])


def _benefits(arm: Scored, control: Scored, level: float) -> np.ndarray:
    """Both scores are moved together, the likeliest way that changes the difference, so a bound is always possible."""
    gauge, pair, signs = arm.target.gauge.weights, (arm, control), np.array([1, -1])[:, None, None, None]
    errors, x = np.stack([each.errors() for each in pair]), np.stack([each.inputs.x for each in pair])
    missed = (x[:, None] * x) @ arm.model.missed[arm.columns].T
    covariance = np.einsum("anwk,bnwk->abnw", errors, errors) + missed
    gains = signs * np.stack([each.gains(covariance[n, n]) for n, each in enumerate(pair)]) @ gauge
    baseline = (control.own_error() @ gauge)[:, None] * gains.sum(axis=0)
    moves = np.einsum("abnw,bnwg->anwg", covariance, gains) + baseline
    moves = moves / ((moves * gains).sum(axis=(0, 2), keepdims=True).clip(1e-300) ** 0.5)
    estimate = (arm.expected() - control.expected()) @ gauge
    ends = [
        [(arm.expected(z * own[0]) - control.expected(z * own[1])) @ weights for z in _ends(level)]
        for own, weights in zip(np.moveaxis(moves, -1, 0), gauge.T, strict=True)
    ]
    lower, upper = np.transpose(ends, (1, 2, 0))
    return np.stack([estimate, np.minimum(lower, estimate), np.maximum(upper, estimate)], axis=-1)


def _ends(level: float) -> np.ndarray:
    return NormalDist().inv_cdf((1 + level) / 2) * np.array([-1, 1])
