"""The level of each group, beyond what the regression on people's own measures gives it.

A group may have a direct effect, which no post measure shows. None is expected in either direction. Its size is
heavy-tailed, near zero in most studies and large in a few, and has a prior that was learned across studies.
"""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace, softmax
from ctlmeta.core.zeroshot import learned

COMMON_SPREAD = 2.0  # of a level that all groups share
SIZES = np.linspace(-3, 3, 13)  # normal scores of the log of a study's size of direct effects


class Prior(NamedTuple):
    """Spreads are in residual standard deviations, for a study of the median size of direct effects."""

    direct: Array  # of each group's own
    by_repeated: Array  # its log factor where they are all earlier readings of the target
    shift: Array  # for a unit of the group's shift in the score
    tail: Array  # of the log of the size, between studies
    agreement: Array  # the power to which agreement among the measured groups counts


class Evidence(NamedTuple):
    """What one study shows, for one score. The first four have a row for each group."""

    shift: Array  # of the score, through the post measures, from the average measured row
    blind: Array  # share of the score's post measures that the group lacks
    residual: Array  # mean of the target less the score
    precision: Array  # of that mean; zero where the target is unmeasured
    explained: Array  # variance of the score that the post measures add to the pre inputs
    repeated: Array  # the share of the score's post measures that are earlier readings of the target
    unit: Array  # the residual standard deviation


class Level(NamedTuple):
    """A mixture of normal distributions about one mean. The first has no direct effects, and no chance."""

    mean: Array  # (groups,)
    covariance: Array  # (groups, groups), of the whole mixture
    chances: Array = None  # (1 + sizes,)
    covariances: Array = None  # (1 + sizes, groups, groups)


def prior_covariances(evidence: Evidence, prior: Prior) -> Array:
    """Of the levels in residual standard deviations, for no direct effects and then for each size."""
    xp, shift = namespace(evidence, prior), evidence.shift / evidence.unit
    direct = prior.direct * xp.exp(prior.by_repeated * evidence.repeated)
    spread = direct**2 * np.eye(len(shift)) + prior.shift**2 * xp.outer(shift, shift)
    sizes = xp.concatenate([xp.zeros(1), xp.exp(prior.tail * SIZES)])
    # What a group's missing measures would have shown is no direct effect, so it counts in any case.
    lacking = evidence.blind**2 * evidence.explained / evidence.unit**2
    return COMMON_SPREAD**2 + xp.diag(lacking) + sizes[:, None, None] ** 2 * spread


def estimate_level(evidence: Evidence, prior: Prior | None = None) -> Level:
    """A Gaussian process over groups, averaged over the unknown size of direct effects."""
    prior, unit, seen = prior or Prior(**learned.LEVEL), evidence.unit, evidence.precision > 0
    xp, expected = namespace(evidence, prior), prior_covariances(evidence, prior)
    # An unmeasured group's row and column become the identity's, which changes nothing about the others.
    observed = expected * xp.outer(seen, seen) + xp.diag(1 / xp.where(seen, evidence.precision * unit**2, 1.0))
    inverse, surprise = xp.linalg.inv(observed) * xp.outer(seen, seen), evidence.residual / unit * seen
    gain = expected @ inverse
    means, covariances = gain @ surprise, expected - gain @ expected

    fit = -0.5 * (inverse @ surprise @ surprise + xp.linalg.slogdet(observed)[1])
    chances = xp.concatenate([xp.zeros(1), softmax(prior.agreement * fit[1:] - 0.5 * SIZES**2)])
    mean = chances @ means
    apart = means - mean
    covariances = unit**2 * (covariances + apart[:, :, None] * apart[:, None])
    return Level(unit * mean, xp.tensordot(chances, covariances, 1), chances, covariances)
