"""The population models that anchor the default CTL ensemble."""

from typing import NamedTuple

import jax
import numpy as np

from ctlmeta.core.arrays import Array, is_traced, namespace, pad, take
from ctlmeta.core.ctl import priors
from ctlmeta.core.ctl.basis import Singles
from ctlmeta.core.ctl.objective import Anchor, Rows
from ctlmeta.core.families import Heads
from ctlmeta.core.families.heads import latent
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear import regressions, ridge

_LOCAL_SHARE = 0.1  # that each local stage keeps in the slopes' variance, however little it has in the blend


class Anchors(NamedTuple):
    fits: Anchor  # leaves lead with (folds, stages)
    uncertainty: Array  # like the weights
    draws: Array  # (folds, stages, outputs, draws, columns); None unless some outcome is latent


def fit_anchors(draws: Draws, rows: Rows, heads: Heads, stages: tuple[ridge.Prior, ...], singles: Singles) -> Anchors:
    """Every stage of every outcome, in each fold. `rows` is padded."""
    xp, columns, size = namespace(rows, stages), stages[0].scale.shape[1], 1 + singles.basis.size
    usable = pad(xp.concatenate([xp.ones((FOLDS, 1)), singles.usable(size)], axis=1), FOLDS, columns, fill=1)
    # Empty slots come last, and get no weight. Where their number is known, the solver is spared them.
    live = np.ones(columns, bool) if is_traced(usable) else usable.any(axis=0)
    design = regressions.padded_design(rows.x[:, : live[:size].sum()], rows.features[:, : columns - size])
    parts, aux, drawn = [], [], latent(heads).any()
    for number, (head, own) in enumerate(zip(heads, stages, strict=True)):
        kept = own if live.all() else _among(own, live)
        noise = (
            draws.normal(FOLDS, len(kept.scale), regressions.DRAWS // FOLDS, live.sum()) if drawn else [None] * FOLDS
        )
        jobs = [
            regressions.Job(0, n, kept._replace(scale=kept.scale * usable[n, live]), noise[n]) for n in range(FOLDS)
        ]
        given = regressions.Rows(design, rows.y[None, :, head.y_columns], rows.weights[None, :, number], rows.fold)
        fit = regressions.fit_ridges(given, head.family, jobs)
        fit = fit.by_column(lambda part: part[..., np.cumsum(live) - 1] * live)
        mean, variance = (xp.broadcast_to(each, fit.weights.shape) for each in (own.mean, fit.variance[:, :, None]))
        parts.append((fit.weights, mean, variance, fit.freedom, fit.uncertainty, fit.draws))
        aux.append(fit.aux)
    *fits, uncertainty, spread = jax.tree.map(lambda *leaves: xp.concatenate(leaves, axis=2), *parts)
    return Anchors(Anchor._make([*fits, tuple(aux)]), uncertainty, spread)


def _among(stages: ridge.Prior, live: np.ndarray) -> ridge.Prior:
    kept = take(stages, (..., live))
    return kept._replace(group=np.array([np.unique(each, return_inverse=True)[1] for each in kept.group]))


def slope_variance(anchors: Anchors, shares: Array, singles: Singles) -> Array:
    """Posterior variance of the population's slopes: within the stages, and between them.

    `shares` is the stages' in the blend, (stages, outputs).
    """
    basis, size, shares = singles.basis, 1 + singles.basis.size, _with_local(shares)
    means = singles.restore(anchors.fits.weights[..., :size].mean(axis=0))
    within = singles.restore(anchors.uncertainty[..., :size].mean(axis=0), power=2)
    if len(basis.axes):
        # What the components do not span keeps its prior variance.
        unspanned = (1 - (basis.axes**2).sum(axis=0)).clip(0)
        within = within + anchors.fits.variance[..., 1:2].mean(axis=0) * pad(unspanned[::-1], within.shape[-1])[::-1]
    return (shares * (within + (means - (shares * means).sum(axis=0)) ** 2)).sum(axis=0)


def posterior(draws: Draws, anchors: Anchors, shares: Array, singles: Singles) -> Array:
    """A root of that same posterior's covariance, over the constant, the predictors and the features."""
    xp, (axes, size), shares = (
        namespace(anchors, shares),
        (singles.basis.axes, 1 + singles.basis.size),
        _with_local(shares),
    )
    means = anchors.fits.weights.mean(axis=0)
    between = (means - (shares * means).sum(axis=0))[:, :, None] * draws.normal(*anchors.draws.shape[:-1], 1)
    each = xp.concatenate(list((shares[..., None] ** 0.5 * (anchors.draws + between)).sum(axis=1)), axis=1)
    slopes = singles.restore(each[..., :size])
    if len(axes):
        free = draws.part(0).normal(regressions.DRAWS, axes.shape[1])
        spread = (shares * anchors.fits.variance[..., 1:2].mean(axis=0)).sum(axis=0)[..., None] ** 0.5
        slopes = slopes + spread * xp.pad(free - free @ axes.T @ axes, ((0, 0), (1, 0)))
    return regressions.posterior_root(xp.concatenate([slopes, each[..., size:]], axis=-1))


def _with_local(shares: Array) -> Array:
    shares = (shares + _LOCAL_SHARE * (np.arange(len(shares)) < priors.LOCAL_STAGES)[:, None])[..., None]
    return shares / shares.sum(axis=0)


def at_stage(anchors: Anchors, stage: int) -> Anchor:
    return take(anchors.fits, (slice(None), stage))
