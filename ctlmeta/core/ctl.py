"""The context encoder φ(C; F, E, β, A), which gives each sample a model θ.

Nirgudkar, "Contextualized Transfer Learning" (2025). Each modality is prepared (F) and encoded (E),
the results are weighted (β) and summed, and a gate turns the sum into weights over archetypes (A).

Examples
--------
>>> import jax, jax.numpy as jnp
>>> from ctlmeta.core import ctl
>>> phi = ctl.Phi(ctl.Encoder(n_archetypes=3), shape=(1, 4))  # one outcome, four predictors
>>> contexts = [jnp.ones((10, 2)), jnp.ones((10, 5, 5))]  # a vector and a matrix modality
>>> params = ctl.init(jax.random.key(0), phi, contexts)
>>> ctl.encode(params, phi, contexts).shape
(10, 1, 4)
"""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from ctlmeta.core import losses, training
from ctlmeta.core.arrays import Array, Tree

GATES = {"softmax": nn.softmax, "sigmoid": nn.sigmoid}
_ONE_NUMBER = (losses.Head("continuous"),)


def _uniform(bound: float) -> nn.initializers.Initializer:
    return lambda key, shape, dtype=float: jax.random.uniform(
        key, shape, jax.dtypes.canonicalize_dtype(dtype), -bound, bound
    )


class Encoder(nn.Module):
    """From context modalities to subtypes, (rows, n_archetypes).

    Attributes
    ----------
    preparation
        For vector modalities: "linear", "mlp" or "none". Matrices always take the MLP.
    encoder
        "additive" (a small network for each feature, summed), "mlp" or "linear".
    gate
        "softmax" gives convex weights; "sigmoid" is as published.
    refined, hidden
        Largest size of a prepared modality, and the width of hidden layers.
    uniform
        Start every weight uniform in [−1, 1], as published, and not scaled to its layer's size.
    """

    n_archetypes: int
    preparation: str = "linear"
    encoder: str = "additive"
    gate: str = "softmax"
    refined: int = 16
    hidden: int = 8
    uniform: bool = False

    @nn.compact
    def __call__(self, contexts: Sequence[Array]) -> Array:
        encoded = [self._encode(self._prepare(c, f"f{n}"), f"e{n}") for n, c in enumerate(contexts)]
        beta = self.param("beta", nn.initializers.constant(1 / len(contexts)), (len(contexts),))
        return GATES[self.gate](jnp.tensordot(beta, jnp.stack(encoded), 1))

    def start(self, inputs: int) -> nn.initializers.Initializer:
        return _uniform(1.0 if self.uniform else inputs**-0.5)

    def _dense(self, x: Array, width: int, name: str) -> Array:
        start = self.start(x.shape[-1])
        return nn.Dense(width, kernel_init=start, bias_init=start, param_dtype=x.dtype, name=name)(x)

    def _mlp(self, x: Array, width: int, name: str) -> Array:
        return self._dense(nn.relu(self._dense(x, 4 * self.hidden, f"{name}_hidden")), width, name)

    def _prepare(self, context: Array, name: str) -> Array:
        """fₙ: a refined context no larger than the crude one."""
        flat = context.reshape(len(context), -1)
        width = min(self.refined, flat.shape[1])
        if context.ndim > 2 or self.preparation == "mlp":
            return self._mlp(flat, width, name)
        return {"linear": self._dense, "none": lambda x, *_: x}[self.preparation](flat, width, name)

    def _encode(self, refined: Array, name: str) -> Array:
        """eₙ: one modality's vote on the subtype."""
        encoders = {"additive": self._additive, "mlp": self._mlp, "linear": self._dense}
        return encoders[self.encoder](refined, self.n_archetypes, name)

    def _additive(self, refined: Array, width: int, name: str) -> Array:
        shape = (refined.shape[1], self.hidden)
        slope = self.param(f"{name}_slope", _uniform(1.0), shape)
        shift = self.param(f"{name}_shift", _uniform(1.0), shape)
        units = nn.relu(refined[:, :, None] * slope + shift)
        return self._dense(units.reshape(len(refined), -1), width, name)


class Phi(nn.Module):
    """φ as a Flax layer: from context modalities to θ, (rows, *shape)."""

    encoder: Encoder
    shape: tuple[int, ...]

    @nn.compact
    def __call__(self, contexts: Sequence[Array]) -> Array:
        start = self.encoder.start(100 * self.shape[-1])
        archetypes = self.param("archetypes", start, (self.encoder.n_archetypes, *self.shape))
        return jnp.tensordot(self.encoder(contexts), archetypes, 1)


class Batch(NamedTuple):
    contexts: Sequence[Array]  # each (rows, ...)
    x: Array  # (rows, predictors); include a column of ones for an intercept
    y: Array  # (rows, outputs)
    weights: Array  # (rows, heads); zero leaves a value out


def init(key: Array, phi: Phi, contexts: Sequence[Array]) -> Tree:
    """F, E, β and A, for contexts shaped like these."""
    return phi.init(key, contexts)["params"]


def encode(params: Tree, phi: Phi, contexts: Sequence[Array]) -> Array:
    """θ = φ(C; F, E, β, A)."""
    return phi.apply({"params": params}, contexts)


def subtypes(params: Tree, phi: Phi, contexts: Sequence[Array]) -> Array:
    """Each sample's weights over the archetypes."""
    return phi.encoder.apply({"params": params["encoder"]}, contexts)


def loss(
    params: Tree,
    phi: Phi,
    batch: Batch,
    heads: losses.Heads = _ONE_NUMBER,
    alpha: Array = 0.0,
    l1_ratio: Array = 1.0,
) -> Array:
    """Squared or log loss of x·θ, plus `alpha` times the mean penalty on θ, shaped (outputs, predictors)."""
    theta = encode(params, phi, batch.contexts)
    errors = losses.row_losses(jnp.einsum("nop,np->no", theta, batch.x), batch.y, heads)
    penalty = losses.elastic_net(theta, l1_ratio).sum(axis=(1, 2))
    return losses.masked_mean(errors, batch.weights) + alpha * losses.masked_mean(penalty, batch.weights.max(1))


def step(
    state: training.State, phi: Phi, batch: Batch, optimizer: optax.GradientTransformation, **options: Tree
) -> tuple[training.State, Array]:
    """One update from `training.init(params, optimizer)`; `options` go to `loss`."""
    return training.step(state, batch, lambda params, rows: loss(params, phi, rows, **options), optimizer)
