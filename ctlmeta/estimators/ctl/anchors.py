"""The population models that anchor the default CTL ensemble."""

from typing import NamedTuple

import jax
import numpy as np

from ctlmeta.core import anchored
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.regressions import fit_ridges, prior, score_variance
from ctlmeta.core.losses import Head
from ctlmeta.data.columns.folds import FOLDS
from ctlmeta.data.targets.target import Target, heads_of
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.ctl.features import CURVE, FLAG, LINE, SCORE, Layout, Training
from ctlmeta.estimators.ctl.wide import Basis

# One penalty, one for each kind of column, and one for each column. Then, where upstream models predict:
# their predictions with hardly any local weights, and with some.
STAGE_NAMES = ("ridge", "ridge by kind", "ridge by column", "upstream", "upstream adjusted")
BY_COLUMN, _LOCAL_STAGES = 2, 3
# Prior counts in the blend. Validation on few rows is noisy, so beside an upstream model of the same
# outcome the local models must earn their place.
_COUNTS = {"other": np.array([1.0, 0.5, 1.0, 1.0, 1.0]), "same": np.array([0.1, 0.05, 0.1, 6.0, 1.0])}
_LEAST_EXPLAINED = 0.02
_PREDICTOR, _UPSTREAM = 10, 20  # more kinds of column; each upstream modality is its own


class Design(NamedTuple):
    """The columns are the constant, the predictors' basis, and the context features."""

    basis: Basis
    layout: Layout
    power: np.ndarray  # the variance of each basis column
    doubled: np.ndarray  # the features that are predictors too, whose linear effect belongs in their slope


def upstream_centre(target: Target, contexts: Contexts, design: Design) -> np.ndarray | None:
    """The weights (outputs, columns) that reproduce the mean of the upstream predictions of this target."""
    first = 1 + design.basis.size + np.flatnonzero(design.layout.kind == SCORE)
    centres = []
    for index, modality in enumerate(contexts.modalities):
        if (same := modality.to_scores(target)) is not None and (scaling := modality.score_scaling) and target.scale:
            centre = np.zeros((target.width, 1 + design.basis.size + len(design.layout.kind)))
            centre[:, 0] = (same @ scaling.center - target.center) / target.scale
            centre[:, first[contexts.score_owner == index]] = same * scaling.scale / target.scale
            # A model whose predictions hardly vary has learned nothing to stay close to.
            if (centre[:, 1:] ** 2).sum() > _LEAST_EXPLAINED * score_variance(heads_of((target,))[0]):
                centres.append(centre)
    return np.mean(centres, axis=0) if centres else None


def stages(design: Design, head: Head, fold: int, centre: np.ndarray | None) -> list[ridge.Prior]:
    basis, layout, unit = design.basis, design.layout, score_variance(head)
    kind = np.where(layout.upstream, _UPSTREAM + layout.modality, layout.kind)
    kind = np.concatenate([[-1], np.full(basis.size, _PREDICTOR), kind])
    usable = np.concatenate([[True], basis.usable(fold), ~design.doubled])
    component = (np.arange(len(kind)) <= len(basis.axes)) & (kind == _PREDICTOR)
    standout = (kind == _PREDICTOR) & ~component & (len(basis.axes) > 0)
    usable_first = usable & ~standout
    linear = (kind == _PREDICTOR) | (kind == LINE)
    # Wide predictors count as no more than this many columns, or they would drown the context.
    mass = design.power[usable_first[1 : 1 + basis.size]].sum() + 1e-9
    weight = np.where(kind == _PREDICTOR, min(1.0, 200 / mass), 1.0)
    predictors, lines = min(mass, 200), (kind == LINE).sum()
    even = weight * linear * usable_first / max(predictors + lines, 1)

    def scales(values: np.ndarray, intercept: float = np.nan) -> np.ndarray:
        return np.append(intercept, unit * values[1:])

    sizes = np.array([(kind == each).sum() for each in kind])
    curves = max(len(np.unique(layout.group[layout.kind == CURVE])), 1)
    block = np.select(
        [kind == _PREDICTOR, kind == LINE, kind == FLAG, kind == CURVE, kind == SCORE],
        [0.15 / mass, 0.15 / sizes, 0.02, 0.01 / curves, 0.03 / sizes],
        0.01 / sizes,
    )
    # The linear columns start halfway, on a log scale, between this and what plain ridge learned.
    block = np.where(linear, np.sqrt(block / unit), block) * usable_first
    group = np.concatenate([[0], np.arange(basis.size), basis.size + layout.group])
    each = np.where(standout, 0.01 * usable, np.where(component, 1.0, 0.4) * usable / unit)
    result = [
        prior(scales(0.3 * even), np.where(kind == _PREDICTOR, LINE, kind) if weight.min() == 1 else kind, 0.5),
        prior(scales(block), kind, np.where(linear, 2.0, 1.0), inherit=0.5 * linear),
        prior(scales(each), np.where(component, -2, group), 0.7, inherit=1.0 * ~standout),
    ]
    score, shared = kind == SCORE, np.where(linear, LINE, kind)
    if centre is not None:
        slope = (centre**2).sum(axis=0) * score / unit
        close, loose = scales(0.02 * slope + 0.004 * even, 0.01 * unit), scales(0.2 * slope + 0.02 * even)
        strength = np.where(score, ridge.FIXED, 2.0)
        result += [prior(scale, shared, strength, mean=centre) for scale in (close, loose)]
    elif score.any():
        result += [prior(scales(0.2 * score / sizes + local * even), shared, 1.0) for local in (0.01, 0.1)]
    return result


class Anchors(NamedTuple):
    fits: anchored.Anchor  # leaves lead with (folds, stages)
    uncertainty: np.ndarray  # like the weights
    counts: np.ndarray  # (stages, targets): prior counts in the blend


def fit_anchors(
    blocks: list[np.ndarray],
    training: Training,
    fold: np.ndarray,
    targets: tuple[Target, ...],
    contexts: Contexts,
    design: Design,
) -> Anchors:
    parts, counts = [], []
    for number, (head, target) in enumerate(zip(heads_of(targets), targets, strict=True)):
        centre = upstream_centre(target, contexts, design)
        jobs = [(0, left_out, stages(design, head, left_out, centre)) for left_out in range(FOLDS)]
        y, weights = training.y[None, :, head.columns], training.weights[None, :, number]
        fit = fit_ridges(blocks, y, weights, fold, head, jobs)
        shape = fit.weights.shape
        anchor = anchored.Anchor(
            fit.weights,
            np.broadcast_to([np.broadcast_to(stage.mean, shape[2:]) for stage in jobs[0][2]], shape),
            np.broadcast_to(fit.variance[:, :, None], shape),
            np.broadcast_to(fit.noise[..., None], shape[:3]),
            fit.freedom,
        )
        parts.append((anchor, fit.uncertainty))
        counts.append(_COUNTS["other" if centre is None else "same"][: shape[1]])
    fits, uncertainty = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=2), *parts)
    return Anchors(fits, uncertainty, np.column_stack(counts))


def slope_variance(anchors: Anchors, shares: np.ndarray, design: Design) -> np.ndarray:
    """Posterior variance of the population slopes: within the stages, and between them."""
    size, basis = 1 + design.basis.size, design.basis
    shares = (shares + 0.1 * (np.arange(len(shares)) < _LOCAL_STAGES)[:, None])[..., None]
    shares = shares / shares.sum(axis=0)
    means = basis.restore(anchors.fits.weights[..., :size].mean(axis=0))
    within = basis.restore(anchors.uncertainty[..., :size].mean(axis=0), power=2)
    if len(basis.axes):
        # What the components do not span keeps its prior variance.
        within[..., 1:] += anchors.fits.variance[..., 1:2].mean(axis=0) * (1 - (basis.axes**2).sum(axis=0)).clip(0)
    return (shares * (within + (means - (shares * means).sum(axis=0)) ** 2)).sum(axis=0)
