"""One restart of CTL as published: φ from a uniform start, stopped early on validation rows."""

from typing import NamedTuple

import optax

from ctlmeta.core import ctl, losses, training
from ctlmeta.core.arrays import Array, Tree
from ctlmeta.core.hashing import quick_key

_RATE = 0.02
_PATIENCE = 100


class Shared(NamedTuple):
    training: ctl.Batch
    validation: ctl.Batch
    starts: Array  # (steps,), of each step's minibatch
    alpha: Array
    l1_ratio: Array


class Structure(NamedTuple):
    phi: ctl.Phi
    heads: losses.Heads
    batch: int


def fit_member(seed: Array, shared: Shared, structure: Structure) -> tuple[training.Result, Array]:
    """The fit and its validation loss."""
    phi, heads, size = structure

    def loss(params: Tree, start: Array) -> Array:
        batch = training.window(shared.training, start, size)
        return ctl.loss(params, phi, batch, heads, shared.alpha, shared.l1_ratio)

    def validation(params: Tree) -> Array:
        return ctl.loss(params, phi, shared.validation, heads)

    start = ctl.init(quick_key(seed), phi, shared.validation.contexts)
    result = training.train(start, shared.starts, loss, optax.adam(_RATE), validation, _PATIENCE)
    return result, validation(result.params)
