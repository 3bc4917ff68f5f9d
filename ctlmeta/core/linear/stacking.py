"""Weights for candidate models, from their scores on rows that they did not train on."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core import losses, training
from ctlmeta.core.arrays import Array, namespace, sigmoid, softmax
from ctlmeta.core.families import Aux, Family

_STEPS, _RATE = 80, 0.3
_CLEARLY_WORSE = 2.0  # standard errors
_STEEPNESS, _LEAST_COUNT = 3.0, 0.01  # how fast a candidate's prior count falls there, and what is left of it
_SHARPNESS_SPREAD = 0.2  # prior on the log of the factor that calibrates scores, where they have no units


class HeldOut(NamedTuple):
    scores: Array  # (candidates, rows, outputs)
    y: Array
    weights: Array  # (rows,)
    aux: Aux


class Stack(NamedTuple):
    """Each leads with the stacks."""

    weights: Array  # (candidates,); convex, times any calibrating factor
    offset: Array  # (outputs,), which keeps the mean score where it was
    losses: Array  # (rows,), negative log likelihood up to a constant


def fit(priors: Array, held_out: HeldOut, family: Family) -> Stack:
    """For each row of Dirichlet counts, the most probable convex weights. A count of zero bars a candidate."""
    (scores, y, weights, aux), xp = held_out, namespace(priors, held_out)
    each, flat = family.loss(aux, scores, y), scores.reshape(len(scores), -1)
    aux = family.update(aux, scores[xp.argmin(each @ weights)], y, weights, 0.0)
    priors = xp.stack([_earned(prior, each, weights) for prior in priors])
    means, free = losses.masked_mean(scores, weights[None, :, None], axis=1), not family.scaled

    def blended(logits: Array, stretch: Array) -> tuple[Array, Array, Array]:
        """The convex shares, the factor that calibrates their scores about the mean, and the scores that result."""
        shares, sharpness = softmax(xp.where(priors > 0, logits, -1e4)), xp.exp(_SHARPNESS_SPREAD * stretch)[:, None]
        mixed = (sharpness * shares @ flat).reshape(len(shares), *scores.shape[1:])
        return shares, sharpness, mixed + ((1 - sharpness) * shares @ means)[:, None]

    def gradient(params: tuple[Array, Array], _: Array) -> tuple[Array, Array]:
        """Of the held-out loss − Σ a log π + ½ stretch²."""
        shares, sharpness, mixed = blended(*params)
        slope = weights[:, None] * family.derivatives(aux, mixed, y)[0]
        level = slope.sum(axis=1) @ means.T
        varying = sharpness * (slope.reshape(len(slope), -1) @ flat.T - level)
        pull = shares * (varying + level) - priors
        stretch = _SHARPNESS_SPREAD * (shares * varying).sum(axis=1) + params[1]
        return pull - shares * pull.sum(axis=1, keepdims=True), free * stretch

    zeros = 0 * priors[:, 0]
    shares, sharpness, mixed = blended(
        *training.descend((xp.log(priors + 0.05), zeros), gradient, _RATE + zeros, _STEPS)[0]
    )
    return Stack(sharpness * shares, (1 - sharpness) * shares @ means, family.loss(aux, mixed, y))


def _earned(prior: Array, each: Array, weights: Array) -> Array:
    """A prior count would hold some weight on any candidate, so one that is clearly worse loses its count."""
    xp = namespace(prior, each)
    excess = each - each[xp.argmin(xp.where(prior > 0, each @ weights, np.inf))]
    deficit = excess @ weights
    z = deficit / xp.sqrt((excess - deficit[:, None] / weights.sum().clip(1)) ** 2 @ weights + 1e-12)
    return prior * (_LEAST_COUNT + sigmoid(_STEEPNESS * (_CLEARLY_WORSE - z)))
