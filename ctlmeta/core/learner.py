"""The base learners that Reptile trains for zero-shot prediction."""

import flax.linen as nn
import jax.numpy as jnp

from ctlmeta.core import ctl
from ctlmeta.core.arrays import Array

ACTIVATIONS = {"relu": nn.relu, "tanh": nn.tanh}


class NormalizedDense(nn.Module):
    """A dense layer whose weight vectors are each a learned length times a direction."""

    width: int
    length: float = 1.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        start = nn.initializers.lecun_uniform() if x.shape[-1] else nn.initializers.zeros
        direction = self.param("kernel", start, (x.shape[-1], self.width))
        length = self.param("length", nn.initializers.constant(self.length), (self.width,))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return (x @ direction) * (length / jnp.sqrt((direction**2).sum(axis=0) + 1e-12)) + bias


class BaseLearner(nn.Module):
    """Feed-forward features of the pre inputs, joined to a group embedding, then one output layer."""

    groups: int
    widths: tuple[int, ...] = (32, 32)
    embedding_size: int = 8
    activation: str = "relu"
    dropout: float = 0.1

    @nn.compact
    def __call__(self, x: Array, group: Array, training: bool = False) -> Array:
        for width in self.widths:
            x = ACTIVATIONS[self.activation](NormalizedDense(width)(x))
            x = nn.Dropout(self.dropout, deterministic=not training)(x)
        table = self.param("embedding", nn.initializers.zeros, (self.groups, self.embedding_size))
        # A product with one-hot rows has a faster gradient than a lookup.
        embedded = nn.one_hot(group, self.groups, dtype=x.dtype) @ table
        return NormalizedDense(1)(jnp.concatenate([x, embedded], axis=-1))[..., 0]


class ContextualLearner(nn.Module):
    """A linear model of the pre inputs for each person, encoded from those inputs and the group."""

    groups: int
    n_archetypes: int = 4

    @nn.compact
    def coefficients(self, x: Array, group: Array) -> Array:
        """(rows, 1 + inputs), the intercept first."""
        one_hot = nn.one_hot(group, self.groups, dtype=x.dtype)
        encoder = ctl.Encoder(self.n_archetypes, preparation="none", encoder="linear")
        theta = ctl.Phi(encoder, (1 + x.shape[-1],))([x, one_hot])
        return theta.at[:, 0].add(one_hot @ self.param("embedding", nn.initializers.zeros, (self.groups,)))

    def __call__(self, x: Array, group: Array, training: bool = False) -> Array:
        theta = self.coefficients(x, group)
        return theta[:, 0] + (theta[:, 1:] * x).sum(axis=-1)
