"""Curved features of each context column, which make a linear encoder an additive one."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.anonymity import landmarks, shared_rows, shared_values
from ctlmeta.core.arrays import Array, namespace

_MOST_KNOTS = 24


class Splines(NamedTuple):
    """Piecewise-linear curves, flat beyond the outer knots."""

    columns: Array  # (curved columns,), which context columns have curves
    knots: Array  # (curved columns, knots)
    slopes: Array  # (curved columns, knots − 1, curves)
    levels: Array  # (curved columns, curves)
    used: Array  # (features,), into the flattened (curved columns, curves)

    @property
    def owners(self) -> Array:
        """The context column of each feature."""
        return self.columns[self.used // self.levels.shape[1]]


def expand(splines: Splines, context: Array) -> Array:
    """The curves at each row's context, (rows, features)."""
    xp = namespace(context, splines.knots)
    values = xp.asarray(context)[:, splines.columns].T[:, :, None]
    pieces = xp.clip(values, splines.knots[:, None, :-1], splines.knots[:, None, 1:])
    curves = pieces @ splines.slopes + splines.levels[:, None]
    return xp.moveaxis(curves, 0, 1).reshape(len(context), splines.levels.size)[:, splines.used]


def place(context: np.ndarray, eligible: np.ndarray, budget: int, people: np.ndarray) -> Splines:
    """Share about `budget` knots among the eligible columns that have three values or more.

    A column's curves are the waves of a random walk over its quantiles, less their straight line, with
    a total variance of one. An equal penalty on each then prefers smooth shapes and still allows peaks.
    No knot is the value of just one or two of the `people`, which has a code for each row.
    """
    ordered = np.sort(context, axis=0)
    distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    columns = np.flatnonzero(eligible & (distinct > 2))
    count = int(np.clip(budget // max(len(columns), 1), 4, _MOST_KNOTS))
    crowd = shared_rows(people)
    knots = landmarks(ordered[:, columns], np.linspace(0.01, 0.99, count), crowd).T
    for row, column in enumerate(columns):
        values = shared_values(ordered[:, column], crowd)
        values = values if len(values) == distinct[column] <= count else np.unique(knots[row])
        knots[row] = np.concatenate([values, np.full(count - len(values), values[-1])])
    return _waves(context, columns, knots)


def _waves(context: np.ndarray, columns: np.ndarray, knots: np.ndarray) -> Splines:
    count, gaps = knots.shape[1], np.diff(knots, axis=1)
    pieces = np.maximum((gaps > 0).sum(axis=1), 1)[:, None, None]
    wave = np.arange(1, count)
    heights = np.cos(np.pi * wave * np.arange(count)[:, None] / pieces) / wave * (wave <= pieces)
    slopes = np.diff(heights, axis=1) / np.where(gaps > 0, gaps, np.inf)[..., None]

    ramps = np.clip(context[:, columns].T[:, :, None], knots[:, None, :-1], knots[:, None, 1:])
    means = ramps.mean(axis=1, keepdims=True)
    covariance = (ramps - means).transpose(0, 2, 1) @ (ramps - means) / len(context)
    with_line = covariance.sum(axis=1, keepdims=True)
    slopes -= with_line @ slopes / (with_line.sum(axis=2, keepdims=True) + 1e-12)
    variances, axes = np.linalg.eigh(slopes.transpose(0, 2, 1) @ covariance @ slopes)
    # Removing the line leaves one direction empty, and the sign of an axis is arbitrary.
    variances, axes = variances[:, :0:-1], axes[:, :, :0:-1]
    axes = axes * np.where(np.sqrt(wave) @ axes < 0, -1.0, 1.0)[:, None]
    slopes = slopes @ axes / np.sqrt(variances.sum(axis=1).clip(1e-12))[:, None, None]
    return Splines(columns, knots, slopes, -(means @ slopes)[:, 0], np.flatnonzero(variances > 1e-8))
