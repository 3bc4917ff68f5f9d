"""The ensemble behind a contextual network: penalties tried in five folds, and the best averaged. It is eager."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctlmeta.core import members, training
from ctlmeta.core.arrays import Array, Tree, bucket, namespace, pad, record, stack, static, take
from ctlmeta.core.backend import tree_map
from ctlmeta.core.ctl import phi
from ctlmeta.core.ctl.features import Terms, start_layer
from ctlmeta.core.families import Gaussian
from ctlmeta.core.folds import FOLDS, clear_gain
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear.regressions import fit_columns, prior
from ctlmeta.core.networks import objective
from ctlmeta.core.networks.population import free_entries, population_network

ARCHETYPES, STEPS = 4, 60
SPARSITIES = (0.0, 0.5, 1.0, 2.0)
VARIATION_PENALTIES = ((0.5, 2.0), (1.3, 1.5), (2.5, 1.0))  # on edges, and on context for each variable
CURVES = 0.1  # prior variance of the encoder's curved features, against straight ones
CONTEXT_LEVELS, LEVEL_STRENGTH = 0.02, 0.5  # prior variance of all context's effect on a variable's level
ZERO = 0.01  # Adam leaves a penalised edge within this of zero
_START_DEVIATIONS = 0.05
_HELD_OUT = 5000


class Settings(NamedTuple):
    kind: str
    n_archetypes: int | str
    encoder: str
    restarts: int


@record
class Graphs:
    """A φ whose archetypes are networks of standardised variables. The default's has members of equal weight."""

    encoder: Tree  # φ's, with leaves that lead with any members
    archetypes: Array  # (members, archetypes, variables, variables), or without the first axis
    population: Array = None  # (variables, variables), which every sample's network has besides
    form: phi.Form = static(default=phi.DIRECT)

    @property
    def published(self) -> bool:
        return self.form != phi.DIRECT

    @property
    def heterogeneous(self) -> bool:
        return self.archetypes.shape[-3] > 1

    @property
    def params(self) -> Tree:
        own = {"encoder": self.encoder, "archetypes": self.archetypes}
        return own if self.population is None else own | {"population": self.population}

    def weights(self, contexts: Sequence[Array]) -> Array:
        """Of each archetype in each row's network, (..., archetypes, rows)."""
        return phi.weights(self.form, self.encoder, contexts) / math.prod(self.archetypes.shape[:-3])

    def networks(self, contexts: Sequence[Array]) -> Array:
        return phi.mix(self.params, self.weights(contexts), None)

    def losses(self, kind: str, contexts: Sequence[Array], z: Array) -> Array:
        weights = self.weights(contexts).reshape(-1, len(z))
        archetypes = self.archetypes.reshape(len(weights), z.shape[1], z.shape[1])
        if self.population is not None:
            xp = namespace(self, weights)
            weights = xp.concatenate([weights, xp.ones_like(weights[:1])])
            archetypes = xp.concatenate([archetypes, self.population[None]])
        return objective.row_losses(kind, archetypes, weights, z)


class _Trial(NamedTuple):
    graphs: Graphs  # fold after fold
    losses: np.ndarray  # of rows while they were held out; infinite if a fold diverged from every start


def fit_levels(design: np.ndarray, z: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Context's linear effect on each variable, (variables, 1 + context)."""
    columns = design.shape[1]
    stages = stack([prior(np.array(CONTEXT_LEVELS / columns), np.zeros(columns - 1, int), LEVEL_STRENGTH)])
    return fit_columns(design, z, 1.0 * known, Gaussian(), [stages] * z.shape[1]).weights[:, 0, 0]


def fit_graphs(
    draws: Draws, settings: Settings, terms: Terms, rows: objective.Rows, subjects: np.ndarray
) -> Graphs | None:
    """First the sparsity of one population network is chosen, then how far archetypes may leave it.

    None if training diverged.
    """
    size, auto = rows.z.shape[1], settings.n_archetypes == "auto"
    free = free_entries(settings.kind, rows.z)
    starts = free, [population_network(settings.kind, rows.z[rows.fold != fold], free) for fold in range(FOLDS)]
    alone = settings._replace(n_archetypes=1, restarts=1)
    plain = _attempt(draws.part(0), alone, terms, rows, starts, [(sparsity, 0.0, 0.0) for sparsity in SPARSITIES])
    best = int(np.argmin([trial.losses.mean() for trial in plain]))
    chosen = plain[best]
    if settings.n_archetypes != 1 and terms.encoded.any():
        penalties = [(SPARSITIES[best], edges, size * context) for edges, context in VARIATION_PENALTIES]
        varied = _attempt(
            draws.part(1),
            settings._replace(n_archetypes=ARCHETYPES) if auto else settings,
            terms,
            rows,
            starts,
            penalties,
        )
        winner = min(varied, key=lambda trial: trial.losses.mean())
        gains = size / 2 * (chosen.losses - winner.losses)
        if not auto or clear_gain(gains, subjects[: len(gains)], np.ones(len(gains)), len(subjects)):
            chosen = winner
    return chosen.graphs if np.isfinite(chosen.losses).all() else None


def _attempt(
    draws: Draws,
    settings: Settings,
    terms: Terms,
    rows: objective.Rows,
    starts: Tree,
    penalties: list[tuple[float, float, float]],
) -> list[_Trial]:
    """A trial for each set of penalties. `starts` is the free entries, and each fold's population network."""
    (count, size), archetypes, each = rows.z.shape, int(settings.n_archetypes), FOLDS * settings.restarts
    tall, wide, total = bucket(count, 32), bucket(len(terms.kind), 16), len(penalties) * each
    padded = objective.Rows(
        pad(rows.z, tall), pad(rows.features, tall, wide), pad(rows.weights, tall), pad(rows.fold, tall)
    )
    batch, firsts = training.schedule(count, STEPS)
    attention = terms.attention(terms.encoded, CURVES, archetypes, settings.encoder) * np.sqrt(terms.encoded.sum())
    attention, fold = (
        np.tile(pad(attention, len(attention), wide), (total, 1, 1)),
        np.arange(total) % each // settings.restarts,
    )
    chosen = objective.Members(
        fold,
        np.array(starts[1])[fold],
        np.tile(1.0 * starts[0], (total, 1, 1)),
        start_layer(draws.part(0), attention, archetypes),
        attention,
        _START_DEVIATIONS * draws.part(1).normal(total, archetypes, size, size),
        *np.repeat(penalties, each, axis=0).T,
    )
    seen = size * (min(batch, tall) * archetypes if archetypes > 1 else size)
    fitted = members.run(
        objective.fit_members,
        chosen,
        objective.Shared(padded, firsts, pad(terms.group, wide, fill=wide - 1)),
        (settings.kind, batch),
        members.Work(30 * seen + 8 * tall, len(firsts) * seen * (6 * size + 100), members.STEPS_COMPILE),
        "Networks",
    )
    return [_trial(settings.kind, take(fitted, slice(start, start + each)), rows) for start in range(0, total, each)]


def _trial(kind: str, fitted: objective.Fitted, rows: objective.Rows) -> _Trial:
    usable, (z, features, _, fold) = ~fitted.diverged, take(rows, slice(_HELD_OUT))
    if not usable.reshape(FOLDS, -1).any(axis=1).all():
        return _Trial(Graphs(None, None), np.full(len(z), np.inf))
    member_fold = np.repeat(np.arange(FOLDS), len(usable) // FOLDS)[usable]
    layer, population, deviations, _ = tree_map(lambda leaf: leaf[usable].astype(float), fitted)
    # An edge that most members have dropped is exactly zero, and one that they hold level is exactly level.
    population = population * (np.median(abs(population), axis=0) > ZERO)
    deviations = deviations * (np.median(abs(deviations).max(axis=1), axis=0) > ZERO)
    encoder = {"e0": layer | {"kernel": layer["kernel"][..., : features.shape[1]]}}
    graphs, losses = Graphs(encoder, objective.make_valid(kind, population[:, None] + deviations)), np.zeros(len(z))
    for number in np.unique(fold):
        own = fold == number
        losses[own] = take(graphs, member_fold == number).losses(kind, [features[own]], z[own])
    return _Trial(graphs, losses)
