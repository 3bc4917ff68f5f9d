"""The level of each group, beyond what the regression on people's own measures gives it.

Post measures are noisy, so regressing on them shrinks a group's shift toward the others. The level
expects some of that shift back, learns from the measured groups how much, and allows every group a
direct effect that no post measure shows. Its variance is the error of transferring to a new group.
"""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace, softmax

# All in units of the residual standard deviation within groups.
RETURNED, SATURATION = 0.85, 0.5  # small shifts come back nearly whole, large ones up to a limit
COMMON_SPREAD = 2.0  # of a level that all groups share
RETURN_SPREAD, SHIFT_SPREAD = 0.5, 0.3  # of the shares of the returned and of the whole shift that come back
PROFILE_SPREAD = 0.7  # groups with like post measures have like levels
BLIND_SPREAD = 0.5  # for a group that lacks all the measures that the score reads
DIRECT_EFFECTS = np.geomspace(0.04, 2.0, 15)
USUAL_DIRECT_EFFECT, DIRECT_SPREAD = 0.25, 0.7  # a log-normal prior on the spread of direct effects
NEXT_TO_NOTHING = 0.05  # post measures that explain less say little about a group, and that prior doubles
AGREEMENT = 0.5  # the unmeasured group is often the odd one out, so agreement among the others counts half


class Evidence(NamedTuple):
    """Each array has a row for each group."""

    shift: Array  # of the score, through the post measures, from the average measured row
    likeness: Array  # (groups, groups), the mean product of their shifts in the post measures themselves
    blind: Array  # share of the score's post measures that the group lacks
    residual: Array  # mean of the target less the score
    precision: Array  # of that mean; zero where the target is unmeasured
    explained: Array  # variance of the score that the post measures add to the pre inputs


class Level(NamedTuple):
    mean: Array  # (groups,)
    covariance: Array  # (groups, groups)


def level_prior(evidence: Evidence, unit: Array) -> Level:
    """The mean, and a covariance for each size of direct effects."""
    xp, shift = namespace(evidence), evidence.shift / unit
    returned = SATURATION * xp.tanh(shift / SATURATION)
    common = (
        COMMON_SPREAD**2
        + RETURN_SPREAD**2 * xp.outer(returned, returned)
        + SHIFT_SPREAD**2 * xp.outer(shift, shift)
        + PROFILE_SPREAD**2 * evidence.likeness
        + BLIND_SPREAD**2 * xp.diag(evidence.blind)
    )
    return Level(RETURNED * returned, common + DIRECT_EFFECTS[:, None, None] ** 2 * np.eye(len(shift)))


def estimate_level(evidence: Evidence, unit: Array) -> Level:
    """A Gaussian process over groups, averaged over the unknown size of direct effects."""
    xp, (expected, prior), seen = namespace(evidence), level_prior(evidence, unit), evidence.precision > 0
    # An unmeasured group's row and column become the identity's, which changes nothing about the others.
    observed = prior * xp.outer(seen, seen) + xp.diag(1 / xp.where(seen, evidence.precision * unit**2, 1.0))
    inverse, surprise = xp.linalg.inv(observed) * xp.outer(seen, seen), (evidence.residual / unit - expected) * seen
    gain = prior @ inverse
    means, covariances = expected + gain @ surprise, prior - gain @ prior

    fit = -0.5 * (inverse @ surprise @ surprise + xp.linalg.slogdet(observed)[1])
    usual = USUAL_DIRECT_EFFECT * (1 + xp.exp(-evidence.explained / unit**2 / NEXT_TO_NOTHING))
    weights = softmax(AGREEMENT * fit - 0.5 * (xp.log(DIRECT_EFFECTS / usual) / DIRECT_SPREAD) ** 2)
    mean = weights @ means
    covariance = xp.tensordot(weights, covariances, 1) + (means - mean).T * weights @ (means - mean)
    return Level(unit * mean, unit**2 * covariance)
