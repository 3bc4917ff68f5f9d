"""What the base learners compute, on NumPy and JAX alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctlmeta.core.arrays import Array, Tree, namespace
from ctlmeta.core.ctl import phi
lazy from ctlmeta.core.zeroshot.learner import BaseLearner, ContextualLearner

CONTEXTUAL = phi.Form("none", "linear")


@dataclass(frozen=True)
class Architecture:
    learner: str = "network"
    widths: tuple[int, ...] = (32, 32)
    embedding_size: int = 8
    activation: str = "tanh"
    dropout: float = 0.1

    def module(self, groups: int, published: bool = False) -> Any:
        """Flax is imported only to train."""
        if self.learner == "ctl":
            return ContextualLearner(groups)
        return BaseLearner(groups, self.widths, self.embedding_size, self.activation, self.dropout, published)

    def scores(self, params: Tree, x: Array, group: Array) -> Array:
        """From the parameters of its `module`."""
        if self.learner == "ctl":
            return contextual(params, x, group)
        layers = [params[f"NormalizedDense_{n}"] for n in range(len(self.widths) + 1)]
        return network(layers, params["embedding"], x, group, self.activation)


def normalized(layer: Tree) -> Array:
    """Each weight vector is a learned length times a direction."""
    return layer["kernel"] * (layer["length"] / namespace(layer).sqrt((layer["kernel"] ** 2).sum(axis=0) + 1e-12))


def network(
    layers: list[Tree],
    table: Array,
    x: Array,
    group: Array,
    activation: str,
    dropped: Callable[[Array], Array] | None = None,
) -> Array:
    """Hidden layers, then an output layer that also reads the group's row of the embedding `table`."""
    xp, (*hidden, last) = namespace(layers, x), layers
    for layer in hidden:
        x = x @ normalized(layer) + layer["bias"]
        x = xp.tanh(x) if activation == "tanh" else xp.where(x > 0, x, 0)
        x = dropped(x) if dropped else x
    of_features, of_embedding = xp.split(normalized(last)[:, 0], [x.shape[-1]])
    # The output layer reads each group's embedding once. One-hot rows have a faster gradient than a lookup.
    return x @ of_features + _one_hot(group, table) @ (table @ of_embedding + last["bias"])


def contextual_coefficients(params: Tree, x: Array, group: Array) -> Array:
    """(rows, 1 + inputs), the intercept first."""
    one_hot = _one_hot(group, params["embedding"])
    theta = phi.encode({"encoder": params["Encoder_0"]} | params["Phi_0"], CONTEXTUAL, [x, one_hot])
    return theta + (one_hot @ params["embedding"])[:, None] * (np.arange(theta.shape[1]) == 0)


def contextual(params: Tree, x: Array, group: Array) -> Array:
    theta = contextual_coefficients(params, x, group)
    return theta[:, 0] + (theta[:, 1:] * x).sum(axis=-1)


def _one_hot(group: Array, table: Array) -> Array:
    return (group[:, None] == np.arange(len(table))).astype(table.dtype)
