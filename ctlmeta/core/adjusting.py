"""Each arm's mean had everyone been given it, from a model's predictions and the residuals of those who were.

The residuals are weighted by the inverse of the chance of their arm, and those weights are then moved as little as will
make the arm's inputs average to everyone's (Deville and Särndal, 1992). The mean is right if either the model or the
chances are, and whatever shrinkage did to the model's straight lines is undone. It is eager.
"""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import segment_sum, stack, take, with_constant
from ctlmeta.core.effects import Means
from ctlmeta.core.families import Family
from ctlmeta.core.linear import laplace, ridge
from ctlmeta.core.linear.regressions import prior

LEAST_CHANCE = 0.05  # of an arm, as a share of its usual chance. So nobody stands in for more than twenty like them.
_ROWS_PER_INPUT = 10  # with fewer, exact balance adds more noise than a penalty adds bias
_STEADY = 1e-6
_MOST_LEVERAGE = 0.9
_FREE, _LEARNED, _LEARNED_STRENGTH = 10.0, 0.05, 0.5  # prior variances, as in `core.ctl.priors`


class Study(NamedTuple):
    """Who was given what."""

    arm: np.ndarray  # (rows,), −1 where unknown
    chances: np.ndarray  # (rows, arms)
    lines: np.ndarray  # (rows, inputs), standard scores
    subjects: np.ndarray  # (rows,), from zero

    def shares(self, arm: int, mass: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Of everyone, for whom each of an arm's `own` rows stands."""
        weights = (mass / self.chances[:, arm].clip(LEAST_CHANCE * self.chances[:, arm].mean()))[own]
        return weights / weights.sum()

    def logits(self) -> np.ndarray:
        """The directions in which the arms differ, as standard scores."""
        logs = np.log(self.chances.clip(1e-9))
        centred = logs[:, 1:] - logs[:, :1] - (logs[:, 1:] - logs[:, :1]).mean(axis=0)
        return centred / (centred.std(axis=0) + 1e-9)


class Responses(NamedTuple):
    """One outcome."""

    predicted: np.ndarray  # (arms, rows, events)
    residuals: np.ndarray  # (rows, events), under the row's own arm; NaN where unknown
    mass: np.ndarray  # (rows,), how much each tells, such as its time at risk
    optimism: float = 1.0  # squared residuals of new rows, over those of these


class Mean(NamedTuple):
    value: np.ndarray  # (events,)
    influence: np.ndarray  # (rows, events); summed by subject, its squares are the variance


def arm_mean(study: Study, responses: Responses, arm: int, among: np.ndarray) -> Mean:
    """Over the rows `among`."""
    predicted, (_, residuals, mass, optimism) = responses.predicted[arm], responses
    own = among & (study.arm == arm) & ~np.isnan(residuals).any(axis=1)
    shares = study.shares(arm, mass, own)
    inputs, size = np.hstack([study.logits(), study.lines]), 1 / (shares**2).sum()
    centred = inputs - shares @ inputs[own]
    crowding = study.lines.shape[1] / size
    penalty = (
        crowding * max(_ROWS_PER_INPUT * crowding - 1, 0) * (np.arange(inputs.shape[1]) >= study.chances.shape[1] - 1)
    )
    penalty = penalty + max(_ROWS_PER_INPUT / size - 1 / 2, _STEADY)
    # Row i's part in the slopes of a regression of the residuals on the inputs.
    pulls = np.linalg.solve(ridge.gram(centred[own], shares) + np.diag(penalty), centred[own].T * shares).T
    fitted = shares @ residuals[own] + centred @ (pulls.T @ residuals[own])
    leverage = (shares + (pulls * centred[own]).sum(axis=1)).clip(0, _MOST_LEVERAGE)
    value = (predicted + fitted)[among].mean(axis=0)
    influence = among[:, None] * (predicted + fitted - value) / among.sum()
    weights = (shares + pulls @ centred[among].mean(axis=0)) * (optimism / (1 - leverage)) ** 0.5
    influence[own] += weights[:, None] * (residuals - fitted)[own]
    return Mean(value, influence)


def stand_ins(study: Study, responses: Responses) -> np.ndarray:
    """Each row's outcome under each arm, right on average: (arms, rows, events). NaN for a row without an outcome."""
    known = ~np.isnan(responses.residuals).any(axis=1)
    found = np.where(known[:, None], responses.predicted, np.nan)
    for arm, values in enumerate(found):
        own = known & (study.arm == arm)
        values[own] += known.sum() * study.shares(arm, responses.mass, own)[:, None] * responses.residuals[own]
    return found * np.where(np.isin(np.arange(len(found)), study.arm[known]).all(), 1, np.nan)


def as_means(means: list[Mean], subjects: np.ndarray, people: np.ndarray, shared: np.ndarray | None = None) -> Means:
    """From an arm's and its control's in each subgroup. `shared` is a root (rank, size) of any further errors."""
    root = segment_sum(np.hstack([each.influence for each in means]), subjects, subjects.max() + 1)
    covariance = root.T @ root * len(root) / max(len(root) - 1, 1) + (0.0 if shared is None else shared.T @ shared)
    return Means(np.reshape([each.value for each in means], (len(people), 2, -1)), np.ones(1), covariance[None], people)


def cell_scores(
    study: Study, cell: np.ndarray, offset: np.ndarray, y: np.ndarray, family: Family
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's level in a regression on the inputs and the propensity, and a root (rank, cells) of their errors.

    `offset` is a model's score under the control, which brings its curves. Rows without `y` or an arm are left out.
    """
    rows = ~np.isnan(y).any(axis=1) & (study.arm >= 0)
    cells, logits, ones = cell[:, None] == np.arange(cell.max() + 1), study.logits(), np.ones(rows.sum())
    design, y = np.hstack([cells, logits, study.lines, offset[:, None]])[rows], y[rows]
    design = with_constant(
        design - design.mean(axis=0)
    )  # a latent family's steps leave the level to its own parameters
    lines, sizes = study.lines.shape[1], [cells.shape[1] + logits.shape[1], study.lines.shape[1], 1]
    few = (
        2 * _ROWS_PER_INPUT * lines
        > family.derivatives(family.start(y, ones), 0 * y[:, :1], y)[1].sum() * family.score_variance
    )
    scale = family.score_variance * np.repeat([_FREE, _LEARNED / lines if few else _FREE, 0.0], sizes)
    strength = np.repeat([ridge.FIXED, _LEARNED_STRENGTH if few else ridge.FIXED, ridge.FIXED], sizes)
    stage = prior(scale, np.repeat([0, 1, 0], sizes), strength, mean=np.eye(design.shape[1])[-1:])
    fit = take(ridge.fit(design, y, ones, stack([stage, ridge.continued(stage), ridge.continued(stage)]), family), -1)
    (likelihood,) = laplace.Likelihood.of(family, fit.aux, design @ fit.weights.T, y, ones)
    subjects = np.unique(study.subjects[rows], return_inverse=True)[1]
    root = laplace.error_root(design, likelihood, fit.variance, subjects if subjects.max() + 1 < len(y) else None)
    return fit.weights[0, 1 : 1 + cells.shape[1]], root[:, 1 : 1 + cells.shape[1]]
