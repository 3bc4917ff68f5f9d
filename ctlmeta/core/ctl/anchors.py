"""The population models that anchor the default CTL ensemble."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from ctlmeta.core.arrays import Array, is_traced, namespace, pad, take
from ctlmeta.core.ctl import blending, priors
from ctlmeta.core.ctl.basis import Singles
from ctlmeta.core.ctl.bends import Bends, Lines
from ctlmeta.core.ctl.objective import Anchor, Rows
from ctlmeta.core.families import Heads
from ctlmeta.core.families.heads import derivatives, latent, owners
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear import regressions, ridge

_LOCAL_SHARE = 0.1  # that each local stage keeps in the slopes' variance, however little it has in the blend


class Anchors(NamedTuple):
    fits: Anchor  # leaves lead with (folds, stages)
    uncertainty: Array  # like the weights: their variance in a fit to all rows
    information: Array  # like the weights: the precision that a fold's rows give each
    draws: Array  # (folds, stages, outputs, draws, columns); None unless some outcome is latent


def fit_anchors(
    draws: Draws, rows: Rows, heads: Heads, stages: tuple[ridge.Prior, ...], singles: Singles, lines: Lines
) -> Anchors:
    """Every stage of every outcome, in each fold. `rows` is padded."""
    xp, columns, size = namespace(rows, stages), stages[0].scale.shape[1], 1 + singles.basis.size
    usable = pad(xp.concatenate([xp.ones((FOLDS, 1)), singles.usable(size)], axis=1), FOLDS, columns, fill=1)
    # Empty slots come last, and get no weight. Where their number is known, the solver is spared them.
    live = np.ones(columns, bool) if is_traced(usable) else usable.any(axis=0)
    design = regressions.padded_design(rows.x[:, : live[:size].sum()], rows.features[:, : columns - size])
    design = lines.leaned(design, live[:size].sum(), size)
    parts, aux, drawn = [], [], latent(heads).any()
    for number, (head, own) in enumerate(zip(heads, stages, strict=True)):
        kept, shape = own if live.all() else _among(own, live), (len(own.scale), regressions.DRAWS // FOLDS, live.sum())
        noise = draws.normal(FOLDS, *shape) if drawn else [None] * FOLDS
        jobs = [
            regressions.Job(0, n, kept._replace(scale=kept.scale * usable[n, live]), noise[n]) for n in range(FOLDS)
        ]
        given = regressions.Rows(design, rows.y[None, :, head.y_columns], rows.weights[None, :, number], rows.fold)
        fit = regressions.fit_ridges(given, head.family, jobs)
        fit = fit.by_column(lambda part: part[..., np.cumsum(live) - 1] * live)
        parts.append(_as_anchors(fit, own.mean, lambda weights: lines.curve_weights(weights, size)))
        aux.append(fit.aux)
    found = jax.tree.map(lambda *leaves: xp.concatenate(leaves, axis=2), *parts)
    return found._replace(fits=found.fits._replace(aux=tuple(aux)))


def _as_anchors(fit: ridge.Fit, mean: Array, leaning: Callable[[Array], Array]) -> Anchors:
    """The curves get what the lines' weights put on them. A fold's errors become those of all the rows."""
    variance = namespace(fit).broadcast_to(fit.variance[:, :, None], fit.weights.shape)
    measured = (1 - fit.uncertainty / variance.clip(1e-30)).clip(0) * (fit.uncertainty > 0)
    uncertainty = fit.uncertainty / (1 + measured / (FOLDS - 1)) + fit.swing
    draws = None
    if fit.draws is not None:
        draws = fit.draws * ((uncertainty + 1e-30) / (fit.uncertainty + 1e-30))[..., None, :] ** 0.5
        draws = draws + leaning(draws)
    fits = Anchor(fit.weights + leaning(fit.weights), mean + leaning(fit.weights), variance, fit.freedom, ())
    return Anchors(fits, uncertainty, measured / fit.uncertainty.clip(1e-30), draws)


def find_bends(anchors: Anchors, heads: Heads, lines: Lines, rows: Rows) -> Bends:
    """Each curve's prior is taken out of the last local stage, which leaves what the rows alone say of it."""
    size = rows.x.shape[1]
    xp, (fits, *errors, _) = namespace(anchors), take(anchors, (slice(None), priors.BY_COLUMN))
    weights, mean, variance, uncertainty, information = (own[..., size + lines.feature] for own in (*fits[:3], *errors))
    score = weights * information + (weights - mean) / variance.clip(1e-30)
    units = [xp.mean(head.family.unit(aux)) for head, aux in zip(heads, fits.aux, strict=True)]
    scores = blending.held_out_scores(fits.weights[:, None], None, rows)[0]
    aux, squares = jax.tree.map(lambda leaf: leaf.mean(axis=0), fits.aux), rows.features[:, lines.feature] ** 2
    gradient, bend = derivatives(heads, aux, scores, rows.y)
    counted = rows.weights[:, owners(heads)]
    # Noise that grows with a predictor, as it does where slopes vary, would pass for a curve.
    whole = FOLDS / (FOLDS - 1) / ((counted * gradient**2).T @ squares / ((counted * bend).T @ squares + 1e-9)).clip(1)
    found = whole * score.mean(axis=0), whole * information.mean(axis=0), uncertainty.mean(axis=0)
    return Bends.found(lines, *found, xp.stack(units)[owners(heads)] ** 2)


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
