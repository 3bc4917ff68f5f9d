"""CTL as published: one φ with sigmoid weights, the best of its restarts on validation rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from ctlmeta.core import members
from ctlmeta.core.arrays import Array, Tree, bucket, namespace, pad, take
from ctlmeta.core.linear.components import principal_axes
from ctlmeta.data.columns.folds import deal, strata_of
from ctlmeta.data.targets.target import Target, heads_of
from ctlmeta.errors import InputError
from ctlmeta.estimators.archetypes import estimate_archetypes
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.ctl.candidates import schedule
from ctlmeta.estimators.ctl.ensemble import with_constant
from ctlmeta.estimators.ctl.features import SAMPLE, Inputs, Training
from ctlmeta.estimators.ctl.wide import is_wide
from ctlmeta.options import CTLOptions

_ALPHA = 0.01
_COMPONENTS = 50


@dataclass(frozen=True)
class Published:
    encoder: dict[str, Any]
    owner: np.ndarray  # the modality of each context feature
    matrix: np.ndarray  # for each context feature, whether its modality is a matrix
    params: Tree  # with archetypes on the predictors themselves
    diverged: int

    def scores(self, inputs: Inputs, params: Tree = None) -> Array:
        return (self.coefficients(inputs, params) * with_constant(inputs.x)[:, None]).sum(axis=2)

    def coefficients(self, inputs: Inputs, params: Tree = None) -> Array:
        weights = self.subtypes(inputs, params)
        return namespace(weights).tensordot(weights, (params or self.params)["archetypes"], 1)

    def subtypes(self, inputs: Inputs, params: Tree = None) -> Array:
        contexts = _modalities(inputs, self.owner, self.matrix)
        run = partial(_subtypes, tuple(self.encoder.items()), (params or self.params)["encoder"])
        if namespace(*contexts, *jax.tree.leaves(params)) is not np:
            return run(contexts)
        tall = bucket(len(inputs.x), 256)
        return np.asarray(run([pad(each, tall).astype(np.float32) for each in contexts]), float)[: len(inputs.x)]


def fit_published(
    rng: np.random.Generator, options: CTLOptions, targets: tuple[Target, ...], contexts: Contexts, training: Training
) -> tuple[Published, np.ndarray]:
    """The model, and which rows validated it."""
    from ctlmeta.core import ctl, published

    inputs, y, weights, subjects, _ = training
    owner = np.concatenate([contexts.owner, contexts.score_owner])
    if not len(owner):
        raise InputError("The paper recipe needs context. Name some, or use the default recipe.")
    matrix = pad(contexts.from_matrix, len(owner))
    modalities, x = _modalities(inputs, owner, matrix), inputs.x
    axes = np.eye(0)
    if components := options.components or (_COMPONENTS if is_wide(*x.shape) else 0):
        axes, variances = principal_axes(x, components)
        axes = axes / np.sqrt(variances)[:, None]
        x = x @ axes.T
    count = options.n_archetypes
    if count == "auto":
        count = max(estimate_archetypes([each[:SAMPLE] for each in modalities], recipe="paper").count, 2)
    encoder: dict[str, Any] = {
        "n_archetypes": int(count),
        "encoder": options.encoder,
        "gate": "sigmoid",
        "hidden": 4,
        "uniform": True,
    }
    heads, validating = heads_of(targets), deal(rng, subjects, strata_of(y)) == 0

    def batch(rows: np.ndarray) -> ctl.Batch:
        chosen = take(ctl.Batch(modalities, with_constant(x), y, weights), rows)
        return jax.tree.map(lambda leaf: pad(leaf, bucket(len(rows), 32)), chosen)

    size, starts = schedule((~validating).sum(), 1000)
    alpha = _ALPHA if options.alpha is None else options.alpha
    parts = batch(np.flatnonzero(~validating)), batch(np.flatnonzero(validating)[:SAMPLE])
    phi = ctl.Phi(ctl.Encoder(**encoder), (y.shape[1], 1 + x.shape[1]))
    results, losses = members.run(
        published.fit_member,
        rng.integers(2**31, size=options.restarts),
        published.Shared(*parts, starts, float(alpha), float(options.l1_ratio)),
        published.Structure(phi, heads, size),
        memory=40 * size * y.shape[1] * x.shape[1],
        description="Archetypes",
    )
    params = take(results.params, np.nan_to_num(losses, nan=np.inf).argmin())
    if components:
        params["archetypes"] = np.concatenate([params["archetypes"][..., :1], params["archetypes"][..., 1:] @ axes], -1)
    diverged = int((~np.isfinite(results.losses[:, -1])).sum())
    return Published(encoder, owner, matrix, params, diverged), validating


def _modalities(inputs: Inputs, owner: np.ndarray, matrix: np.ndarray) -> list[Array]:
    """A third axis sends a matrix-valued modality through the MLP preparation."""
    values = namespace(inputs.context).concatenate([inputs.context, inputs.upstream], axis=1)
    columns = [np.flatnonzero(owner == index) for index in np.unique(owner)]
    return [values[:, each, None] if matrix[each].any() else values[:, each] for each in columns]


@partial(jax.jit, static_argnums=0)
def _subtypes(encoder: tuple[tuple[str, Any], ...], params: Tree, contexts: list[Array]) -> Array:
    from ctlmeta.core.ctl import Encoder

    with jax.default_matmul_precision("highest"):
        return Encoder(**dict(encoder)).apply({"params": params}, contexts)
