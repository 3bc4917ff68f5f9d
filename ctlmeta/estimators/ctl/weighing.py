"""Weighing the candidates of an ensemble by their held-out scores."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core import members
from ctlmeta.core.arrays import bucket, pad, take
from ctlmeta.core.linear import stacking
from ctlmeta.core.losses import Head

# Varying models are used if they gain this much log likelihood, and this many standard errors of it.
_LEAST_GAIN, _LEAST_Z = 3.0, 1.65
_MEAN_COUNT = 0.7


class Judged(NamedTuple):
    """The rows that were held out."""

    y: np.ndarray
    weights: np.ndarray
    subjects: np.ndarray


def weigh(
    counts: np.ndarray, varying: np.ndarray, held_out: np.ndarray, judged: Judged, number: int, head: Head
) -> tuple[stacking.Stack, stacking.Stack, bool]:
    """Stacks for one target without the `varying` candidates and with them, and whether they gain clearly.

    `counts` are the candidates' prior counts, and `held_out` is (candidates, rows, outputs).
    """
    rows = held_out.shape[1]
    tall, weights = bucket(rows, 32), judged.weights[:, number]
    # One more candidate gives every row the mean score, so that a blend can shrink where there is little signal.
    scores = held_out[..., head.columns]
    mean = np.average(scores[np.argmax(counts * ~varying)], axis=0, weights=weights + 1e-12)
    scores = np.concatenate([scores, np.broadcast_to(mean, (1, *scores.shape[1:]))])
    shared = stacking.HeldOut(pad(scores, len(scores), tall), pad(judged.y[:, head.columns], tall), pad(weights, tall))
    priors = np.array([np.append(each, _MEAN_COUNT) for each in (counts * ~varying, counts)])
    shares, offsets, losses = members.run(stacking.fit_member, priors, shared, head.alone, description="Blending")
    stacks = stacking.Stack(shares[:, :-1], offsets + shares[:, -1:] * mean, losses)
    plain, full = take(stacks, 0), take(stacks, 1)
    gains = weights * (plain.losses - full.losses)[:rows]
    return plain, full, clear_gain(gains[weights > 0], judged.subjects[weights > 0])


def clear_gain(gains: np.ndarray, subjects: np.ndarray) -> bool:
    """Whether rows' gains in held-out log likelihood add up to more than chance would give."""
    gains = np.bincount(np.unique(subjects, return_inverse=True)[1], gains)
    return bool(gains.sum() > max(_LEAST_GAIN, _LEAST_Z * gains.std() * np.sqrt(len(gains))))
