"""Networks as published: the paper's φ, trained on the unsupervised loss alone. It is eager."""

import numpy as np

from ctlmeta.core import losses
from ctlmeta.core.arrays import Array, Tree, namespace
from ctlmeta.core.ctl import phi, published
from ctlmeta.core.ctl.features import Inputs
from ctlmeta.core.ctl.planning import Settings
from ctlmeta.core.hashing import Draws
from ctlmeta.core.networks.graphs import Graphs
from ctlmeta.core.networks.objective import SYMMETRIC
from ctlmeta.core.networks.population import free_entries


def unsupervised_loss(
    params: Tree, form: phi.Form, batch: published.Batch, kind: str, free: Array, step: Array = 0
) -> Array:
    """Equation 3: the mean of ℓ_U over samples. The variables are `batch.y`, and `step` is not used."""
    each = as_graphs(params, form, kind, free).losses(kind, batch.contexts, batch.y)
    return losses.masked_mean(each, batch.weights[:, 0])


def as_graphs(params: Tree, form: phi.Form, kind: str, free: Array) -> Graphs:
    """With only the `free` entries, mirrored if the kind is symmetric. Every correlation has a diagonal of ones."""
    xp, archetypes = namespace(params, free), params["archetypes"] * free
    if kind in SYMMETRIC:
        archetypes = xp.triu(archetypes) + xp.swapaxes(xp.triu(archetypes, 1), -1, -2)
    return Graphs(params["encoder"], archetypes, np.eye(len(free)) if kind == "correlation" else None, form)


def fit_published(
    draws: Draws, kind: str, settings: Settings, recipe: published.Restarts, inputs: Inputs, z: Array, fold: Array
) -> Graphs | None:
    """The rows come shuffled, and `z` is their variables. None if training diverged."""
    free = 1.0 * free_entries(kind, z)
    parts = published.split(recipe, inputs, (z, np.ones((len(z), 1)), fold), np.arange(len(z)))
    objective = published.Objective(unsupervised_loss, kind, free, {})
    params, diverged = published.best_restart(draws, settings, (recipe.archetypes, *free.shape), parts, objective)
    return None if diverged == settings.restarts else as_graphs(params, published.published_form(settings), kind, free)
