"""Predictors that do not act along a straight line.

A curve has no straight part, so the predictor's own slope stays its average effect. A row's slope is that plus the
curve's tangent, and its intercept takes up the rest.
"""

from dataclasses import replace

import numpy as np

from ctlmeta.core.arrays import Array, namespace, record
from ctlmeta.core.ctl.basis import Basis
from ctlmeta.core.ctl.features import Features, Inputs, Kind, Sources, Terms
from ctlmeta.core.linear import splines

_SKEWED = 0.01  # of a line's variance: a predictor that is expected to bend this much is skewed
_ALTERNATIVE = 0.03  # the variance of a curve that is worth finding, in units of the noise
_ODDS = 3.0  # at which one is shown, from prior odds of one curve among the predictors, or even odds under skew


@record
class Lines:
    """How the curves, then the bends, go with their columns' straight lines."""

    feature: Array  # (curves,), the place of each among the features
    line: Array  # of its line, in the design of the constant, the basis and the features
    lean: Array  # see `splines.lean`
    predictor: Array  # (curves, predictors), true for the one that it bends; None for wide predictors
    bend: Array  # (features,), true for the bends
    skewed: Array  # (predictors,), those that are expected to bend

    @classmethod
    def of(cls, features: Features, terms: Terms, sample: Inputs, sources: Sources, basis: Basis) -> Lines:
        feature, lean = np.flatnonzero(terms.column >= 0), features.curved(splines.lean, sample)
        column, bend = terms.column[feature], terms.kind[feature] == Kind.BEND
        predictor = np.where(bend, column, np.append(sources.twin, -1)[np.where(bend, -1, column)])
        line = np.where((predictor >= 0) & basis.whole, 1 + predictor, 1 + basis.size + column)
        marks = predictor[:, None] == np.arange(basis.size) if features.bends else None
        expected = lean**2 * features.curved(splines.expand, sample).var(axis=0)
        skewed = None if marks is None else expected @ marks > _SKEWED
        return cls(feature, line, lean, marks, terms.kind == Kind.BEND, skewed)

    def leaned(self, design: Array, live: int, size: int) -> Array:
        """The design with each line bent as expected. Of the first `size` columns it has only the first `live`."""
        line, columns = self.line - (self.line >= size) * (size - live), np.arange(design.shape[1])
        onto = (self.lean[:, None] * (line[:, None] == columns)).astype(design.dtype)
        return design + design[:, live + self.feature] @ onto

    def curve_weights(self, weights: Array, size: int) -> Array:
        """What weights on that design, along the last axis, put on the curves through their lines."""
        return (
            weights[..., self.line]
            * self.lean
            @ (1.0 * ((size + self.feature)[:, None] == np.arange(weights.shape[-1])))
        )


@record
class Bends:
    """The curves that the data clearly ask for. Any others stay in the intercept."""

    feature: Array  # as in `Lines`
    predictor: Array
    shown: Array  # (outputs, predictors)
    variance: Array  # (outputs, curves), of the weights

    @classmethod
    def found(cls, lines: Lines, score: Array, information: Array, variance: Array, noise: Array) -> Bends:
        """By each predictor's Bayes factor against its line, from the likelihood's score and information at zero."""
        xp, marks, prior = namespace(lines, score), 1.0 * lines.predictor, _ALTERNATIVE * noise[:, None]
        gain = prior * information
        evidence = 0.5 * (prior * score**2 / (1 + gain) - xp.log1p(gain)) @ marks
        against = xp.where(lines.skewed, 1, marks.any(axis=0).sum().clip(1))
        return cls(lines.feature, lines.predictor, evidence > xp.log(_ODDS * against), variance)

    def kept(self, lines: Lines) -> Array:
        """(outputs, features). Where no predictor is skewed or shows a curve, all are taken to be straight."""
        return lines.skewed.any() | self.shown.any(axis=1, keepdims=True) | ~lines.bend

    def scaled(self, scale: Array) -> Bends:
        return replace(self, variance=self.variance * scale[:, None] ** 2)

    def total(self, columns: Array, weights: Array) -> Array:
        """Columns (rows, curves) times weights (outputs, curves), by shown predictor: (rows, outputs, predictors)."""
        return (columns @ (weights[..., None] * self.predictor)).swapaxes(0, 1) * self.shown
