"""Curved features of each column, which make a linear model or encoder an additive one."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.anonymity import landmarks, shared_rows, shared_values
from ctlmeta.core.arrays import Array, namespace, normal_quantiles

_MOST_CURVES, _LEAST_KNOTS = 22, 8
_NORMAL_SCORES = 3.0  # their weight beside the waves, whose total variance is one
_DECAY = 1.5  # of a wave with its frequency: between a random walk's 1 and a cubic spline's 2
_FAR = 1e6  # the outer knots
_REACH = 0.2  # standard deviations


class Splines(NamedTuple):
    """Piecewise-linear curves, flat beyond the outer knots."""

    columns: Array  # (curved columns,), which columns have curves
    knots: Array  # (curved columns, knots)
    slopes: Array  # (curved columns, knots − 1, curves)
    levels: Array  # (curved columns, curves)
    used: Array  # (features,), into the flattened (curved columns, curves)

    @property
    def owners(self) -> Array:
        """The column of each feature."""
        return self.columns[self.used // self.levels.shape[1]]


def expand(splines: Splines, context: Array) -> Array:
    """The curves at each row's context, (rows, features)."""
    xp = namespace(context, splines.knots)
    # With rows along the last axis, where the processor's vector units can use them.
    values, knots = xp.asarray(context).T[splines.columns][:, None], splines.knots[..., None]
    curves = splines.slopes.swapaxes(1, 2) @ xp.minimum(xp.maximum(values, knots[:, :-1]), knots[:, 1:])
    return (curves + splines.levels[..., None]).reshape(splines.levels.size, len(context))[splines.used].T


def tangents(splines: Splines, values: Array) -> Array:
    """Each curve's slope in its own column, (rows, features), over a short reach that smooths its corners."""
    xp, lone = namespace(values, splines.knots), splines._replace(columns=np.arange(len(splines.knots)))
    own, first, last = xp.asarray(values)[:, splines.columns], splines.knots[:, 1], splines.knots[:, -2]
    low, high = xp.maximum(own - _REACH, xp.minimum(own, first)), xp.minimum(own + _REACH, xp.maximum(own, last))
    return (expand(lone, high) - expand(lone, low)) / (high - low).clip(1e-9)[
        :, splines.used // splines.levels.shape[1]
    ]


def place(
    values: np.ndarray, eligible: np.ndarray, budget: int, people: np.ndarray, most: int = _MOST_CURVES
) -> Splines:
    """Share about `budget` curves among the eligible columns that have three values or more, at most `most` each.

    A column's curves are the main shapes among waves over its quantiles, its normal scores and their squares,
    each less its straight line. An equal penalty on them then prefers smooth shapes and still allows peaks.
    No knot is the value of just one or two of the `people`, which has a code for each row.
    """
    ordered = np.sort(values[:, eligible], axis=0)
    distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    columns, ordered, distinct = (
        np.flatnonzero(eligible)[distinct > 2],
        ordered[:, distinct > 2],
        distinct[distinct > 2],
    )
    curves = int(np.clip(budget // max(len(columns), 1), 1, most))
    count, crowd = int(np.clip(2 * curves, _LEAST_KNOTS, _MOST_CURVES + 2)), shared_rows(people)
    knots = landmarks(ordered, np.linspace(0.01, 0.99, count), crowd).T
    for row, column in enumerate(ordered.T):
        own = shared_values(column, crowd)
        own = own if len(own) == distinct[row] <= count else np.unique(knots[row])
        knots[row] = np.concatenate([own, np.full(count - len(own), own[-1])])
    return _shapes(ordered, columns, knots, curves)


def lean(splines: Splines, values: np.ndarray) -> np.ndarray:
    """For each curve, the weight that is expected of it where its column has a slope of one.

    A skewed measure, such as a lab value, acts as often through its logarithm as along its line. So an effect is
    expected halfway between the line and the column's normal scores, and along the line where there is no skew.
    """
    own, curves = values[:, splines.columns], expand(splines, values)
    own, places = own - own.mean(axis=0), splines.used // splines.levels.shape[1]
    scores = _normal_scores(np.sort(own, axis=0), own)
    skew = (own**3).mean(axis=0) / (own**2).mean(axis=0) ** 1.5
    pull = 0.5 * (skew**2).clip(0, 1) * (own**2).sum(axis=0) / (scores * own).sum(axis=0)
    return pull[places] * (scores[:, places] * curves).sum(axis=0) / (curves**2).sum(axis=0)


def _normal_scores(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of `values` (points, columns) among sorted columns. Tied rows share their middle rank."""
    pairs = zip(ordered.T, values.T, strict=True)
    ranks = [(column.searchsorted(own) + column.searchsorted(own, "right")) / 2 for column, own in pairs]
    return normal_quantiles((np.reshape(ranks, values.T.shape).T / len(ordered)).clip(0.005, 0.995))


def _shapes(ordered: np.ndarray, columns: np.ndarray, knots: np.ndarray, curves: int) -> Splines:
    count, gaps = knots.shape[1], np.diff(knots, axis=1)
    pieces, wave = np.maximum((gaps > 0).sum(axis=1), 1)[:, None, None], np.arange(1, count)
    heights = np.cos(np.pi * wave * np.arange(count)[:, None] / pieces) / wave**_DECAY * (wave <= pieces)
    scores = _normal_scores(ordered, knots.T).T[..., None]
    heights = np.concatenate([heights, _NORMAL_SCORES * scores, scores**2], axis=2)
    # A shape that is flat in the tails can, with its line taken out, undo the slope there. Only the U goes on.
    slopes = np.pad(np.diff(heights, axis=1) / np.where(gaps > 0, gaps, np.inf)[..., None], ((0, 0), (1, 1), (0, 0)))
    slopes[:, 0, -1], slopes[:, -1, -1] = slopes[:, 1, -1], slopes[np.arange(len(knots)), pieces[:, 0, 0], -1]
    knots = np.pad(knots, ((0, 0), (1, 1)), constant_values=(-_FAR, _FAR))

    ramps = np.clip(ordered.T[:, :, None], knots[:, None, :-1], knots[:, None, 1:])
    means = ramps.mean(axis=1, keepdims=True)
    covariance = (ramps - means).transpose(0, 2, 1) @ (ramps - means) / len(ordered)
    with_line = covariance.sum(axis=1, keepdims=True)
    slopes -= with_line @ slopes / (with_line.sum(axis=2, keepdims=True) + 1e-12)
    waves = slopes[..., :-2]
    waves /= np.sqrt((waves * (covariance @ waves)).sum(axis=(1, 2), keepdims=True).clip(1e-6))

    variances, axes = np.linalg.eigh(slopes.transpose(0, 2, 1) @ covariance @ slopes)
    variances, axes = variances[:, ::-1][:, :curves], axes[:, :, ::-1][:, :, :curves]
    # The sign of an axis is arbitrary.
    slopes = slopes @ (axes * np.where(np.sqrt(np.arange(1, count + 2)) @ axes < 0, -1.0, 1.0)[:, None])
    return Splines(columns, knots, slopes, -(means @ slopes)[:, 0], np.flatnonzero(variances > 1e-5))
