"""The losses of every model. Rows are left out by a weight of zero, never by slicing."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ctlmeta.core.arrays import Array, namespace, sigmoid, softmax


class Head(NamedTuple):
    """The score columns that belong to one outcome: one column, or one per class if multiclass."""

    kind: str  # "continuous", "binary" or "multiclass"
    start: int = 0
    stop: int = 1

    @property
    def columns(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def alone(self) -> "Head":
        """The same outcome as the only one."""
        return Head(self.kind, 0, self.stop - self.start)


Heads = tuple[Head, ...]


def squared_loss(score: Array, y: Array) -> Array:
    return (score - y) ** 2


def log_loss(logit: Array, y: Array) -> Array:
    return namespace(logit).logaddexp(0.0, logit) - y * logit


def softmax_loss(logits: Array, one_hot: Array) -> Array:
    """Each class's term of the log loss; the sum over classes is the row's loss."""
    xp = namespace(logits)
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return one_hot * (xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True)) - shifted)


_LOSSES = {"continuous": squared_loss, "binary": log_loss, "multiclass": softmax_loss}
_LINKS = {"continuous": lambda score: score, "binary": sigmoid, "multiclass": softmax}


def row_losses(scores: Array, y: Array, heads: Heads) -> Array:
    """Squared or log loss of scores (..., rows, outputs), as (..., rows, heads)."""
    losses = [_LOSSES[head.kind](scores[..., head.columns], y[..., head.columns]) for head in heads]
    return namespace(scores).stack([loss.sum(axis=-1) for loss in losses], axis=-1)


def responses(scores: Array, heads: Heads) -> Array:
    """Means or probabilities, shaped like the scores."""
    parts = [_LINKS[head.kind](scores[..., head.columns]) for head in heads]
    return namespace(scores).concatenate(parts, axis=-1)


def curvature(scores: Array, heads: Heads) -> Array:
    """Second derivative of the negative log likelihood in each score, at unit noise."""
    xp, mean = namespace(scores), responses(scores, heads)
    continuous = xp.asarray([heads[owner].kind == "continuous" for owner in owners(heads)])
    return xp.where(continuous, 1.0, mean * (1 - mean))


def owners(heads: Heads) -> list[int]:
    """The head of each output column."""
    return [index for index, head in enumerate(heads) for _ in range(head.start, head.stop)]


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
