"""φ as Flax layers, which hold its parameters and call the functions of `phi`.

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
from functools import partial
from typing import Any

import flax.linen as nn
import jax

from ctlmeta.core.arrays import Array, Tree
from ctlmeta.core.ctl import phi as functions

_WIDTH_PER_UNIT = 4  # an MLP's hidden layer, as a multiple of `hidden`
_ARCHETYPE_START = 0.1  # over the root of the number of predictors


def _start(key: Array, entry: Any, published: bool, dtype: Any) -> Tree:
    def uniform(part: int, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(jax.random.fold_in(key, part), shape, jax.dtypes.canonicalize_dtype(dtype), -1, 1)

    return functions.start_entry(uniform, entry, published)


class Encoder(nn.Module):
    """From context modalities to subtypes, (rows, n_archetypes).

    Attributes
    ----------
    preparation, encoder, gate
        As in `phi.Form`.
    refined, hidden
        Largest size of a prepared modality, and the units of each feature's own network. The paper has one unit.
    uniform
        Start every weight uniform in [−1, 1], as published, and not scaled to its layer's size.
    depth
        Hidden layers of the MLP that prepares a matrix, each four times as wide as `hidden`.
    """

    n_archetypes: int
    preparation: str = "linear"
    encoder: str = "additive"
    gate: str = "softmax"
    refined: int = 16
    hidden: int = 8
    uniform: bool = False
    depth: int = 1

    @property
    def form(self) -> functions.Form:
        return functions.Form(self.preparation, self.encoder, self.gate)

    @nn.compact
    def __call__(self, contexts: Sequence[Array]) -> Array:
        sizes = functions.Sizes(self.n_archetypes, self.refined, self.hidden, _WIDTH_PER_UNIT * self.hidden, self.depth)
        entries = functions.starts(self.form, contexts, sizes)
        start = partial(_start, published=self.uniform, dtype=jax.numpy.result_type(float, *contexts))
        params = {name: self.param(name, partial(start, entry=entry)) for name, entry in entries.items()}
        params["beta"] = self.param("beta", nn.initializers.constant(1 / len(contexts)), (len(contexts),))
        return functions.weights(self.form, params, contexts).T


class Phi(nn.Module):
    """φ as a Flax layer: from context modalities to θ, (rows, *shape)."""

    encoder: Encoder
    shape: tuple[int, ...]

    @nn.compact
    def __call__(self, contexts: Sequence[Array]) -> Array:
        bound = 1.0 if self.encoder.uniform else _ARCHETYPE_START / self.shape[-1] ** 0.5
        shape, dtype = [self.encoder.n_archetypes, *self.shape], jax.numpy.result_type(float, *contexts)
        archetypes = self.param("archetypes", lambda key: bound * _start(key, shape, True, dtype))
        return functions.mix({"archetypes": archetypes}, self.encoder(contexts).T, None)


def init(key: Array, phi: Phi, contexts: Sequence[Array]) -> Tree:
    """F, E, β and A, for contexts shaped like these."""
    return phi.init(key, contexts)["params"]
