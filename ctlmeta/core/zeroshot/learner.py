"""The base learners that Reptile trains for zero-shot prediction."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ctlmeta.core.arrays import Array
from ctlmeta.core.ctl.layers import Encoder, Phi

ACTIVATIONS = {"relu": nn.relu, "tanh": nn.tanh}
_EMBEDDING_SPREAD = 0.03  # of a random start


class NormalizedDense(nn.Module):
    """The weights and bias of a dense layer, whose weight vectors are each a learned length times a direction."""

    width: int

    @nn.compact
    def __call__(self, inputs: int) -> tuple[Array, Array]:
        start = nn.initializers.lecun_uniform() if inputs else nn.initializers.zeros
        direction = self.param("kernel", start, (inputs, self.width))
        length = self.param("length", nn.initializers.ones, (self.width,))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return direction * (length * jax.lax.rsqrt((direction**2).sum(axis=0) + 1e-12)), bias


class BaseLearner(nn.Module):
    """Feed-forward features of the pre inputs, joined to a group embedding, then one output layer."""

    groups: int
    widths: tuple[int, ...] = (32, 32)
    embedding_size: int = 8
    activation: str = "relu"
    dropout: float = 0.1
    random_embedding: bool = False  # as published; otherwise it starts at zero

    @nn.compact
    def __call__(self, x: Array, group: Array, training: bool = False) -> Array:
        for width in self.widths:
            weights, bias = NormalizedDense(width)(x.shape[-1])
            x = ACTIVATIONS[self.activation](x @ weights + bias)
            if training:
                # The root is the mask again. Through it XLA keeps the mask for the backward pass, and draws it once.
                mask = nn.Dropout(self.dropout, deterministic=False)(jnp.ones_like(x))
                x *= jnp.sqrt(mask / (1 - self.dropout))
        start = nn.initializers.normal(_EMBEDDING_SPREAD) if self.random_embedding else nn.initializers.zeros
        table = self.param("embedding", start, (self.groups, self.embedding_size))
        weights, bias = NormalizedDense(1)(x.shape[-1] + self.embedding_size)
        of_features, of_embedding = jnp.split(weights[:, 0], [x.shape[-1]])
        # The output layer reads each group's embedding once. One-hot rows have a faster gradient than a lookup.
        return x @ of_features + nn.one_hot(group, self.groups, dtype=x.dtype) @ (table @ of_embedding + bias)


class ContextualLearner(nn.Module):
    """A linear model of the pre inputs for each person, encoded from those inputs and the group."""

    groups: int
    n_archetypes: int = 4

    @nn.compact
    def coefficients(self, x: Array, group: Array) -> Array:
        """(rows, 1 + inputs), the intercept first."""
        one_hot = nn.one_hot(group, self.groups, dtype=x.dtype)
        encoder = Encoder(self.n_archetypes, preparation="none", encoder="linear")
        theta = Phi(encoder, (1 + x.shape[-1],))([x, one_hot])
        return theta.at[:, 0].add(one_hot @ self.param("embedding", nn.initializers.zeros, (self.groups,)))

    def __call__(self, x: Array, group: Array, training: bool = False) -> Array:
        theta = self.coefficients(x, group)
        return theta[:, 0] + (theta[:, 1:] * x).sum(axis=-1)
