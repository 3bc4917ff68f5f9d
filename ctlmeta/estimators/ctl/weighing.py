"""Weighing the candidates of an ensemble by their held-out scores."""

import numpy as np

from ctlmeta.core import members, stacking
from ctlmeta.core.arrays import bucket, pad, take
from ctlmeta.core.losses import Head
from ctlmeta.estimators.ctl.features import Training

# Varying models are used if they gain this much log likelihood, and this many standard errors of it.
_LEAST_GAIN, _LEAST_Z = 3.0, 1.65


def weigh(
    counts: np.ndarray, varying: np.ndarray, held_out: np.ndarray, training: Training, number: int, head: Head
) -> tuple[stacking.Stack, stacking.Stack, bool]:
    """Stacks for one target without the `varying` candidates and with them, and whether they gain clearly.

    `counts` are the candidates' prior counts, and `held_out` is (candidates, rows, outputs).
    """
    rows = held_out.shape[1]
    tall, weights = bucket(rows, 32), training.weights[:rows, number]
    shared = stacking.HeldOut(
        pad(held_out[..., head.columns], len(held_out), tall),
        pad(training.y[:rows, head.columns], tall),
        pad(weights, tall),
    )
    priors = np.array([counts * ~varying, counts])
    stacks = members.run(stacking.fit_member, priors, shared, head.alone, description="Blending")
    plain, full = take(stacks, 0), take(stacks, 1)
    gains = weights * (plain.losses - full.losses)[:rows]
    return plain, full, clear_gain(gains[weights > 0], training.subjects[:rows][weights > 0])


def clear_gain(gains: np.ndarray, subjects: np.ndarray) -> bool:
    """Whether rows' gains in held-out log likelihood add up to more than chance would give."""
    gains = np.bincount(np.unique(subjects, return_inverse=True)[1], gains)
    return bool(gains.sum() > max(_LEAST_GAIN, _LEAST_Z * gains.std() * np.sqrt(len(gains))))
