"""The error of a weighted sum of people's outcomes, of which some are measured and some predicted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctlmeta.core.effects import Adjustment, Means, Spread
from ctlmeta.core.zeroshot.level import Level
from ctlmeta.core.zeroshot.surrogate import design_effect

_POOLED_ROWS = 2  # of the pooled spread, which keep a tiny or uniform group from claiming certainty


class Output(NamedTuple):
    """One of a target's events, for the rows at hand, in the user's units."""

    actual: np.ndarray  # NaN where unknown
    predicted: np.ndarray
    slope: np.ndarray  # of the prediction in the group's level
    noise: np.ndarray  # variance of a person's outcome about the prediction
    step: np.ndarray  # from the prediction that the intervals are calibrated on
    error: np.ndarray  # a further standard error of it, which all rows share
    partial: np.ndarray  # the rows that are unknown for having been censored
    seen: np.ndarray  # the slope in the group's level of what was observed, which of a censored row is a part
    seen_error: np.ndarray  # and its share in `error`
    blur: np.ndarray  # the part of `noise` that the person's missing post measures would have removed
    moves: np.ndarray  # (rows, rank), of the score, by independent errors of the regression's slopes
    level: Level
    trained: bool  # these are the rows from which the levels were estimated

    @property
    def values(self) -> np.ndarray:
        """Known values count as they are, and the rest as predicted."""
        return np.where(np.isnan(self.actual), self.predicted, self.actual)


def cell_spreads(values: np.ndarray, cell: np.ndarray, cells: int, subjects: np.ndarray) -> tuple[np.ndarray, float]:
    """The covariance of `values` (rows, events) in each cell, and the design effect of repeated subjects."""
    parts = [values[cell == code] for code in range(cells)]
    centres = np.array([part.sum(axis=0) / max(len(part), 1) for part in parts])
    squares = np.array([(part - centre).T @ (part - centre) for part, centre in zip(parts, centres, strict=True)])
    sizes, people = np.bincount(cell, minlength=cells), np.unique(subjects, return_inverse=True)[1]
    pooled = squares.sum(axis=0) / max(len(values) - (sizes > 0).sum(), 1)
    clustering = max(design_effect(column, cell, people, cells) for column in (values - centres[cell]).T)
    return (squares + _POOLED_ROWS * pooled) / (sizes + _POOLED_ROWS - 1)[:, None, None], clustering


def row_variances(
    output: Output, group: np.ndarray, subjects: np.ndarray, values: np.ndarray, noisy: bool = True
) -> np.ndarray:
    """From the sampling of people, whose `values` may be less what their pre inputs explain.

    If `noisy`, a predicted row has the larger of that and its noise. An interval then holds both the population's
    mean and the mean that these very people would have shown.
    """
    spreads, clustering = cell_spreads(values[:, None], group, len(output.level.mean), subjects)
    spread, noise = spreads[group, 0, 0], np.isnan(output.actual) * output.noise
    # A level of model format 1 has one part, and its intervals were calibrated on the sum.
    return (spread + noise if output.level.chances is None else np.maximum(spread, noisy * noise)) * clustering


def contrast_spread(output: Output, group: np.ndarray, variances: np.ndarray, weights: np.ndarray) -> Spread:
    """Of Σ weights·values, with the errors of the levels and the slopes that predicted rows share."""
    sampling, least = (np.array([[weights**2 * rows @ variances]]) for rows in (1, np.isnan(output.actual)))
    chances, covariances = _with_shared([output], group, weights[None], sampling, least)
    return Spread(chances, covariances[:, 0, 0])


class Sampling(NamedTuple):
    """The completed values of events that share a score, and how they vary between people with like pre inputs."""

    outputs: Sequence[Output]
    adjustment: Adjustment
    spreads: np.ndarray  # (cells, events, events)

    @classmethod
    def of(cls, outputs: Sequence[Output], adjustment: Adjustment, subjects: np.ndarray, gaps: np.ndarray) -> Sampling:
        """The estimand is the population's, so nobody's unseen noise counts. `gaps` is from `gap_shares`."""
        cell, cells = adjustment.cell, len(adjustment.gaps)
        residuals = adjustment.residuals(np.column_stack([each.values for each in outputs]))
        spreads, clustering = cell_spreads(residuals, cell, cells, subjects)
        # A filled measure has lost its own spread, and repeats the error of those from whom it was filled.
        lost = np.column_stack([np.sign(each.slope) * each.blur**0.5 for each in outputs])
        lost *= ((1 + 1 / (1 - gaps)) / np.bincount(cell)[cell])[:, None] ** 0.5
        spreads += [lost[cell == code].T @ lost[cell == code] for code in range(cells)]
        return cls(outputs, adjustment, spreads * clustering)

    def means(self, group: np.ndarray, cells: np.ndarray, people: np.ndarray) -> Means:
        """The adjusted means of `cells` (subgroups, 2), which hold so many `people`."""
        weights, cell = self.adjustment.weights(cells.ravel()), self.adjustment.cell
        unknown = np.all([np.isnan(each.actual) & ~each.partial for each in self.outputs], axis=0)
        sampling, least = (
            np.sum([np.kron(own[:, cell == n] @ own[:, cell == n].T, self.spreads[n]) for n in np.unique(cell)], axis=0)
            for own in (weights, weights * unknown)
        )
        values = np.column_stack([each.values for each in self.outputs])
        values = values[0] + weights @ (values - values[0])  # so that rounding gives a constant outcome no effect
        spread = _with_shared(self.outputs, group, weights, sampling, least)
        return Means(values.reshape(*cells.shape, -1), *spread, people)


def gap_shares(post: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each row, the share of gaps in its group, among the post measures that the group took."""
    shares = np.zeros(len(group))
    for code in np.unique(group):
        gaps = np.isnan(post[group == code]).mean(axis=0)
        shares[group == code] = gaps[gaps < 1].sum() / max((gaps < 1).sum(), 1)
    return shares


def _with_shared(
    outputs: Sequence[Output], group: np.ndarray, weights: np.ndarray, sampling: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Chances and covariances of the sums `weights` (sums, rows) of each output, in that order.

    `least` is the part of their `sampling` covariance that is from predicted rows, which nothing cancels.
    """
    level, moves, own = outputs[0].level, outputs[0].moves, _own_root(outputs)
    member = group[:, None] == np.arange(len(level.mean))
    chances = np.array([0.0, 1.0]) if level.chances is None else level.chances
    of_levels = np.stack([level.covariance] * 2) if level.covariances is None else level.covariances

    def exposures(pairs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """To the groups' levels, and to the independent errors of the slopes and of the family's own parameters."""
        slopes, errors = ((weights[:, None] * each).reshape(len(sampling), -1) for each in zip(*pairs, strict=True))
        of_family = errors.sum(axis=1, keepdims=True) * np.tile(own, (len(weights), 1))
        return slopes @ member, np.hstack([slopes @ moves, of_family])

    levels, others = exposures([np.isnan(each.actual) * np.array([each.slope, each.error]) for each in outputs])
    seen_levels, seen_others = exposures([each.trained * np.array([each.seen, each.seen_error]) for each in outputs])
    # The measured rows' noise is in the fit too, so in a difference from those rows it cancels.
    shared = levels @ of_levels @ (levels + 2 * seen_levels).T + others @ (others + 2 * seen_others).T
    sizes, axes = np.linalg.eigh(sampling - least + (shared + shared.transpose(0, 2, 1)) / 2)
    steps = (weights @ np.column_stack([np.isnan(each.actual) * each.step for each in outputs])).ravel()
    return chances, least + np.outer(steps, steps) + axes * sizes.clip(0)[:, None] @ axes.transpose(0, 2, 1)


def _own_root(outputs: Sequence[Output]) -> np.ndarray:
    """Of the correlations between the events' `error`. Each horizon's is a part of those that are larger."""
    errors = np.array([abs(np.isnan(each.actual) * each.error + each.seen_error).sum() for each in outputs])
    slopes = np.array([abs(np.isnan(each.actual) * each.slope + each.seen).sum() for each in outputs])
    variances = (errors / (slopes + 1e-30)) ** 2 + 1e-30
    rising = np.sort(variances)
    return ((rising <= variances[:, None]) * np.diff(rising, prepend=0) / variances[:, None]) ** 0.5
