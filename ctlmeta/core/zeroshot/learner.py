"""The base learners as Flax layers, which start their parameters and call the functions of `architecture`."""

import flax.linen as nn
import jax.numpy as jnp

from ctlmeta.core.arrays import Array, Tree
from ctlmeta.core.ctl.layers import Encoder, Phi
from ctlmeta.core.zeroshot import architecture

_EMBEDDING_SPREAD = 0.03  # of a random start


class NormalizedDense(nn.Module):
    """The parameters of a dense layer; see `architecture.normalized`."""

    width: int

    @nn.compact
    def __call__(self, inputs: int) -> Tree:
        start = nn.initializers.lecun_uniform() if inputs else nn.initializers.zeros
        return {
            "kernel": self.param("kernel", start, (inputs, self.width)),
            "length": self.param("length", nn.initializers.ones, (self.width,)),
            "bias": self.param("bias", nn.initializers.zeros, (self.width,)),
        }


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
        def dropped(units: Array) -> Array:
            # The root is the mask again. Through it XLA keeps the mask for the backward pass, and draws it once.
            mask = nn.Dropout(self.dropout, deterministic=False)(jnp.ones_like(units))
            return units * jnp.sqrt(mask / (1 - self.dropout))

        sizes = x.shape[-1], *self.widths
        layers = [NormalizedDense(width)(inputs) for inputs, width in zip(sizes, self.widths, strict=False)]
        start = nn.initializers.normal(_EMBEDDING_SPREAD) if self.random_embedding else nn.initializers.zeros
        table = self.param("embedding", start, (self.groups, self.embedding_size))
        layers.append(NormalizedDense(1)(sizes[-1] + self.embedding_size))
        return architecture.network(layers, table, x, group, self.activation, dropped if training else None)


class ContextualLearner(nn.Module):
    """A linear model of the pre inputs for each person, encoded from those inputs and the group."""

    groups: int
    n_archetypes: int = 4

    @nn.compact
    def __call__(self, x: Array, group: Array, training: bool = False) -> Array:
        form = architecture.CONTEXTUAL
        phi = Phi(Encoder(self.n_archetypes, form.preparation, form.encoder), (1 + x.shape[-1],))
        phi([x, nn.one_hot(group, self.groups, dtype=x.dtype)])  # which starts its parameters
        self.param("embedding", nn.initializers.zeros, (self.groups,))
        return architecture.contextual(self.variables["params"], x, group)
