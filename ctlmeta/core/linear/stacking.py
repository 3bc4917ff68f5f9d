"""Weights for candidate models, from their scores on rows that they did not train on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ctlmeta.core import losses, training
from ctlmeta.core.arrays import Array

_STEPS = 80
_CLEARLY_WORSE = 2.0  # standard errors
_SHARPNESS_SPREAD = 0.2  # prior on the log of the factor that calibrates logits


class HeldOut(NamedTuple):
    scores: Array  # (candidates, rows, outputs)
    y: Array  # (rows, outputs)
    weights: Array  # (rows,)


class Stack(NamedTuple):
    weights: Array  # (candidates,); convex for a number, times a calibrating factor for classes
    offset: Array  # (outputs,), which keeps the mean score where it was
    losses: Array  # (rows,), negative log likelihood up to a constant


def fit_member(prior: Array, held_out: HeldOut, head: losses.Head) -> Stack:
    """The most probable convex weights under a Dirichlet prior. A prior count of zero bars a candidate."""

    def errors(scores: Array) -> Array:
        return losses.row_losses(scores, held_out.y, (head,))[..., 0]

    total = jnp.maximum(held_out.weights.sum(), 1.0)
    each = errors(held_out.scores)
    best = each[jnp.argmin(jnp.where(prior > 0, each @ held_out.weights, jnp.inf))]
    scale = 0.5 / ((each @ held_out.weights).min() / total + 1e-8) if head.kind == "continuous" else 1.0
    # A prior count would hold some weight on any candidate, so one that is clearly worse loses its count.
    deficit = (each - best) @ held_out.weights
    z = deficit / jnp.sqrt((each - best - deficit[:, None] / total) ** 2 @ held_out.weights + 1e-12)
    prior = prior * (0.01 + jax.nn.sigmoid(3 * (_CLEARLY_WORSE - z)))

    def log_weights(logits: Array) -> Array:
        return jax.nn.log_softmax(jnp.where(prior > 0, logits, -1e4))

    means = losses.masked_mean(held_out.scores, held_out.weights[None, :, None], axis=1)

    def blended(params: tuple[Array, Array]) -> Stack:
        shares = jnp.exp(log_weights(params[0]))
        sharpness = 1.0 if head.kind == "continuous" else jnp.exp(_SHARPNESS_SPREAD * params[1])
        offset = (1 - sharpness) * shares @ means
        scores = sharpness * jnp.tensordot(shares, held_out.scores, 1) + offset
        return Stack(sharpness * shares, offset, scale * errors(scores))

    def loss(params: tuple[Array, Array], _: Array) -> Array:
        return blended(params).losses @ held_out.weights - prior @ log_weights(params[0]) + 0.5 * params[1] ** 2

    start = jnp.log(prior + 0.05), jnp.zeros((), prior.dtype)
    return blended(training.train(start, jnp.arange(_STEPS), loss, training.annealed_adam(0.3, _STEPS)).params)
