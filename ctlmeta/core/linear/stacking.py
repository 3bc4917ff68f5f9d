"""Weights for candidate models, from their scores on rows that they did not train on."""

from typing import NamedTuple

lazy import jax
lazy import jax.numpy as jnp

from ctlmeta.core import losses, training
from ctlmeta.core.arrays import Array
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
    weights: Array  # (candidates,); convex, times any calibrating factor
    offset: Array  # (outputs,), which keeps the mean score where it was
    losses: Array  # (rows,), negative log likelihood up to a constant


def fit_member(prior: Array, held_out: HeldOut, family: Family) -> Stack:
    """The most probable convex weights under a Dirichlet prior. A prior count of zero bars a candidate.

    One whose scores are all zero is padding.
    """
    scores, y, weights, aux = held_out
    each = family.loss(aux, scores, y)
    aux = family.update(
        aux, scores[jnp.argmin(jnp.where(scores.any(axis=(1, 2)), each @ weights, jnp.inf))], y, weights, 0.0
    )
    prior = _earned(prior, each, weights)
    means = losses.masked_mean(scores, weights[None, :, None], axis=1)

    def log_weights(logits: Array) -> Array:
        return jax.nn.log_softmax(jnp.where(prior > 0, logits, -1e4))

    def blended(params: tuple[Array, Array]) -> Stack:
        shares = jnp.exp(log_weights(params[0]))
        sharpness = 1.0 if family.scaled else jnp.exp(_SHARPNESS_SPREAD * params[1])
        offset = (1 - sharpness) * shares @ means
        return Stack(
            sharpness * shares, offset, family.loss(aux, sharpness * jnp.tensordot(shares, scores, 1) + offset, y)
        )

    def loss(params: tuple[Array, Array], _: Array) -> Array:
        return blended(params).losses @ weights - prior @ log_weights(params[0]) + 0.5 * params[1] ** 2

    start = jnp.log(prior + 0.05), jnp.zeros((), prior.dtype)
    return blended(training.train(start, jnp.arange(_STEPS), loss, training.annealed_adam(_RATE, _STEPS)).params)


def _earned(prior: Array, each: Array, weights: Array) -> Array:
    """A prior count would hold some weight on any candidate, so one that is clearly worse loses its count."""
    excess = each - each[jnp.argmin(jnp.where(prior > 0, each @ weights, jnp.inf))]
    deficit = excess @ weights
    z = deficit / jnp.sqrt((excess - deficit[:, None] / weights.sum().clip(1)) ** 2 @ weights + 1e-12)
    return prior * (_LEAST_COUNT + jax.nn.sigmoid(_STEEPNESS * (_CLEARLY_WORSE - z)))
