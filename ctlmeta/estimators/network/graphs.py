"""The ensemble behind a contextual network: penalties tried in five folds, and the best averaged."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from ctlmeta.core import members, mixture
from ctlmeta.core.arrays import Array, bucket, namespace, pad, stack, take
from ctlmeta.core.networks import objective as networks
from ctlmeta.core.networks.population import free_entries, population_network
from ctlmeta.data.columns.folds import FOLDS
from ctlmeta.errors import InputError
from ctlmeta.estimators.ctl.candidates import schedule
from ctlmeta.estimators.ctl.features import Layout, start_encoder
from ctlmeta.estimators.ctl.weighing import clear_gain
from ctlmeta.options import NetworkOptions

_ARCHETYPES = 4
_SPARSITIES = (0.0, 0.5, 1.0, 2.0)
_VARIATION_PENALTIES = ((0.5, 2.0), (1.3, 1.5), (2.5, 1.0))  # on edges, and on context for each variable
_ZERO = 0.01  # Adam leaves a penalised edge within this of zero
_HELD_OUT = 5000


@dataclass(frozen=True)
class Graphs:
    """Members of equal weight, on standardised variables."""

    encoders: mixture.Encoder  # (members, ...)
    archetypes: np.ndarray  # (members, archetypes, variables, variables)

    @property
    def heterogeneous(self) -> bool:
        return self.archetypes.shape[1] > 1

    @property
    def pooled(self) -> np.ndarray:
        return self.archetypes.reshape(-1, *self.archetypes.shape[2:])

    def weights(self, features: np.ndarray) -> np.ndarray:
        """Over `pooled`, (archetypes, rows)."""
        return mixture.subtypes(self.encoders, features).reshape(-1, len(features)) / len(self.archetypes)

    def networks(self, features: Array) -> Array:
        weights = self.weights(features)
        return namespace(weights, self.archetypes).tensordot(weights.T, self.pooled, 1)


class _Trial(NamedTuple):
    graphs: Graphs  # fold after fold
    losses: np.ndarray  # of rows while they were held out


def fit_graphs(
    rng: np.random.Generator, options: NetworkOptions, layout: Layout, rows: networks.Rows, subjects: np.ndarray
) -> Graphs:
    """First the sparsity of one population network is chosen, then how far archetypes may leave it."""
    kind, (count, size) = options.kind, rows.z.shape
    tall, wide = bucket(count, 32), bucket(len(layout.kind), 16)
    padded = networks.Rows(
        pad(rows.z, tall), pad(rows.features, tall, wide), pad(rows.weights, tall), pad(rows.fold, tall)
    )
    batch, starts = schedule(count, 150)
    shared = networks.Shared(padded, starts, pad(layout.group, wide, fill=wide - 1))
    free = free_entries(kind, rows.z)
    populations = [population_network(kind, rows.z[rows.fold != fold], free) for fold in range(FOLDS)]

    def attempt(penalties: list[tuple[float, float, float]], archetypes: int, restarts: int) -> list[_Trial]:
        attention = layout.attention(layout.encoded, 0.1, archetypes, options.encoder) * np.sqrt(layout.encoded.sum())
        chosen = [
            networks.Member(
                fold,
                populations[fold],
                1.0 * free,
                start_encoder(rng, attention, archetypes, wide),
                pad(attention, len(attention), wide),
                0.05 * rng.normal(size=(archetypes, size, size)),
                *penalty,
            )
            for penalty in penalties
            for fold in range(FOLDS)
            for _ in range(restarts)
        ]
        seen = min(batch, tall) * archetypes * size
        fitted = members.run(
            networks.fit_member,
            stack(chosen),
            shared,
            (kind, batch),
            memory=30 * seen,
            operations=len(starts) * seen * (6 * size + 100),
            description="Networks",
        )
        each = FOLDS * restarts
        return [_trial(kind, take(fitted, slice(n * each, (n + 1) * each)), rows) for n in range(len(penalties))]

    plain = attempt([(sparsity, 0.0, 0.0) for sparsity in _SPARSITIES], 1, 1)
    best = int(np.argmin([trial.losses.mean() for trial in plain]))
    archetypes = _ARCHETYPES if options.n_archetypes == "auto" else int(options.n_archetypes)
    if archetypes == 1 or not layout.encoded.any():
        return plain[best].graphs
    varied = attempt(
        [(_SPARSITIES[best], edges, size * context) for edges, context in _VARIATION_PENALTIES],
        archetypes,
        options.restarts,
    )
    winner = min(varied, key=lambda trial: trial.losses.mean())
    gains = size / 2 * (plain[best].losses - winner.losses)
    return (
        winner.graphs
        if options.n_archetypes != "auto" or clear_gain(gains, subjects[: len(gains)])
        else plain[best].graphs
    )


def _trial(kind: str, fitted: networks.Fitted, rows: networks.Rows) -> _Trial:
    usable = ~fitted.diverged
    if not usable.reshape(FOLDS, -1).any(axis=1).all():
        raise InputError("Training diverged from every start. Check the variables for extreme values, or add restarts.")
    member_fold = np.repeat(np.arange(FOLDS), len(usable) // FOLDS)[usable]
    encoders, population, deviations, _ = jax.tree.map(lambda leaf: leaf[usable].astype(float), fitted)
    # An edge that most members have dropped is exactly zero, and one that they hold level is exactly level.
    population = population * (np.median(abs(population), axis=0) > _ZERO)
    deviations = deviations * (np.median(abs(deviations).max(axis=1), axis=0) > _ZERO)
    encoders = encoders._replace(kernel=encoders.kernel[..., : rows.features.shape[1]])
    graphs = Graphs(encoders, networks.make_valid(kind, population[:, None] + deviations))
    z, features, _, fold = take(rows, slice(_HELD_OUT))
    losses = np.zeros(len(z))
    for number in np.unique(fold):
        own = Graphs(*take((graphs.encoders, graphs.archetypes), member_fold == number))
        losses[fold == number] = networks.row_losses(
            kind, own.pooled, own.weights(features[fold == number]), z[fold == number]
        )
    return _Trial(graphs, losses)
