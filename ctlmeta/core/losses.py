"""Plain losses and penalties. Rows are left out by a weight of zero, never by slicing."""

lazy import jax
lazy import jax.numpy as jnp

from ctlmeta.core.arrays import Array, namespace


def squared_loss(score: Array, y: Array) -> Array:
    return (score - y) ** 2


def log_loss(logit: Array, y: Array) -> Array:
    return namespace(logit).logaddexp(0.0, logit) - y * logit


def masked_mean(values: Array, weights: Array, axis: int | None = None) -> Array:
    """Weighted mean; zero where nothing has weight. Values without weight may be NaN."""
    xp = namespace(values, weights)
    total = weights.sum(axis=axis)
    return (xp.where(weights > 0, values, 0.0) * weights).sum(axis=axis) / xp.where(total > 0, total, 1.0)


def elastic_net(theta: Array, l1_ratio: Array = 1.0) -> Array:
    """Penalty on each coefficient; `l1_ratio=1` is the L1 term."""
    return l1_ratio * abs(theta) + 0.5 * (1 - l1_ratio) * theta**2


def distance_matching(theta: Array, context: Array, weights: Array, shift: Array) -> Array:
    """How far the distances between samples' models are from proportional to those between contexts.

    Each row is paired with the one `shift` rows on, so a varying shift visits every pair.
    """

    def distances(points: Array) -> Array:
        return jnp.sqrt(((points - jnp.roll(points, shift, axis=0)) ** 2).sum(axis=1) + 1e-8)

    models, contexts = distances(theta), distances(context)
    pairs = weights * jnp.roll(weights, shift)
    slope = masked_mean(models * contexts, pairs) / (masked_mean(contexts**2, pairs) + 1e-8)
    return masked_mean((models - jax.lax.stop_gradient(slope) * contexts) ** 2, pairs)
