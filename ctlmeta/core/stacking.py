"""Weights for candidate models, from their scores on rows that they did not train on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ctlmeta.core import losses, training
from ctlmeta.core.arrays import Array

_STEPS = 80


class HeldOut(NamedTuple):
    scores: Array  # (candidates, rows, outputs)
    y: Array  # (rows, outputs)
    weights: Array  # (rows,)


class Stack(NamedTuple):
    weights: Array  # (candidates,), convex
    losses: Array  # (rows,), negative log likelihood up to a constant


def fit_member(prior: Array, held_out: HeldOut, head: losses.Head) -> Stack:
    """The most probable convex weights under a Dirichlet prior. A prior count of zero bars a candidate."""

    def errors(scores: Array) -> Array:
        return losses.row_losses(scores, held_out.y, (head,))[..., 0]

    total = jnp.maximum(held_out.weights.sum(), 1.0)
    scale = 1.0
    if head.kind == "continuous":
        scale = 0.5 / ((errors(held_out.scores) @ held_out.weights).min() / total + 1e-8)

    def log_weights(logits: Array) -> Array:
        return jax.nn.log_softmax(jnp.where(prior > 0, logits, -1e4))

    def blended(logits: Array) -> Array:
        return scale * errors(jnp.tensordot(jnp.exp(log_weights(logits)), held_out.scores, 1))

    def loss(logits: Array, _: Array) -> Array:
        return blended(logits) @ held_out.weights - prior @ log_weights(logits)

    start = jnp.log(prior + 1e-6)
    logits = training.train(start, jnp.arange(_STEPS), loss, training.annealed_adam(0.3, _STEPS)).params
    return Stack(jnp.exp(log_weights(logits)), blended(logits))
