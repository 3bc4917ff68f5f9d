"""The level of each group, beyond what the regression on people's own measures gives it.

Post measures are noisy, so regressing on them shrinks a group's shift toward the others. The level
expects some of that shift back, learns from the measured groups how much, and allows every group a
direct effect that no post measure shows. Its variance is the error of transferring to a new group.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

# All in units of the residual standard deviation within groups.
_RETURNED, _SATURATION = 0.85, 0.5  # small shifts come back nearly whole, large ones up to a limit
_RETURN_SPREAD = 0.5
_SHIFT_SPREAD = 0.3
_PROFILE_SPREAD = 0.7  # groups with like post measures have like levels
_DIRECT_EFFECTS = np.geomspace(0.04, 2.0, 15)
_USUAL_DIRECT_EFFECT, _DIRECT_SPREAD = 0.25, 0.7  # a log-normal prior on the spread of direct effects
_NEXT_TO_NOTHING = 0.05


class Evidence(NamedTuple):
    """Each array has a row for each group."""

    shift: np.ndarray  # of the score, through the post measures, from the average measured row
    profile: np.ndarray  # (groups, post), the shifts in the post measures themselves
    blind: np.ndarray  # share of the score's post measures that the group lacks
    residual: np.ndarray  # mean of the target less the score
    precision: np.ndarray  # of that mean; zero where the target is unmeasured
    explained: float  # variance of the score that the post measures add to the pre inputs


class Level(NamedTuple):
    mean: np.ndarray  # (groups,)
    covariance: np.ndarray  # (groups, groups)


def estimate_level(evidence: Evidence, unit: float) -> Level:
    """A Gaussian process over groups, averaged over the unknown size of direct effects."""
    shift, seen = evidence.shift / unit, evidence.precision > 0
    returned = _SATURATION * np.tanh(shift / _SATURATION)
    expected = _RETURNED * returned
    common = (
        4.0
        + _RETURN_SPREAD**2 * np.outer(returned, returned)
        + _SHIFT_SPREAD**2 * np.outer(shift, shift)
        + _PROFILE_SPREAD**2 * evidence.profile @ evidence.profile.T / max(evidence.profile.shape[1], 1)
        + np.diag(0.25 * evidence.blind)
    )
    prior = common + _DIRECT_EFFECTS[:, None, None] ** 2 * np.eye(len(shift))
    observed = prior[:, seen][:, :, seen] + np.diag(1 / (evidence.precision[seen] * unit**2))
    inverse, surprise = np.linalg.inv(observed), (evidence.residual / unit - expected)[seen]
    gain = prior[:, :, seen] @ inverse
    means = expected + gain @ surprise
    covariances = prior - gain @ prior[:, seen]

    fit = -0.5 * (inverse @ surprise @ surprise + np.linalg.slogdet(observed)[1])
    # Post measures that say next to nothing about people's targets vouch for a group's even less.
    usual = _USUAL_DIRECT_EFFECT * (1 + np.exp(-evidence.explained / unit**2 / _NEXT_TO_NOTHING))
    # The unmeasured group is often the odd one out, so agreement among the others counts half.
    weights = softmax(0.5 * fit - 0.5 * (np.log(_DIRECT_EFFECTS / usual) / _DIRECT_SPREAD) ** 2)
    mean = weights @ means
    covariance = np.tensordot(weights, covariances, 1) + (means - mean).T * weights @ (means - mean)
    return Level(unit * mean, unit**2 * covariance)
