"""Blending the default CTL ensemble by held-out loss.

The candidates are the anchors, then each member with its slopes held at their mean, then each member whole.
Only the last kind has slopes that vary, so its gain over the others is the evidence of heterogeneity.
"""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, Tree, namespace, pad, segment_sum, take
from ctlmeta.core.ctl import phi
from ctlmeta.core.ctl.objective import Rows
from ctlmeta.core.families import Aux, Family
from ctlmeta.core.folds import FOLDS, clear_gain
from ctlmeta.core.linear import stacking
from ctlmeta.core.losses import masked_mean

MEAN_COUNT = 0.1  # prior count of the mean score, toward which a blend can shrink where there is little signal


class Judged(NamedTuple):
    """One outcome in the held-out rows."""

    scores: Array  # (candidates, rows, width)
    y: Array
    weights: Array
    aux: Aux


def held_out_scores(anchor_weights: Array, trained: Tree, rows: Rows) -> Array:
    """(candidates, rows, outputs), each row from the fits that did not train on it."""
    xp = namespace(anchor_weights, rows)
    design, total = xp.concatenate([rows.x, rows.features], axis=1), 0.0
    for fold in range(FOLDS):
        scores = list(design @ xp.swapaxes(anchor_weights[fold], 1, 2))
        if trained is not None:
            own = take(trained, fold)
            subtypes = phi.weights(phi.DIRECT, own["encoder"], [rows.features])
            for model in (_level(own), own):
                scores += [phi.scores(take(model, n), each, rows.features, rows.x) for n, each in enumerate(subtypes)]
        total = total + xp.where(rows.fold[:, None] == fold, xp.stack(scores), 0.0)
    return total


def weigh(family: Family, counts: Array, varying: np.ndarray, judged: Judged) -> stacking.Stack:
    """Two stacks: without the `varying` candidates, and with them. `counts` are the candidates' prior counts."""
    (scores, y, weights, aux), xp = judged, namespace(counts, judged)
    constant = counts * ~varying
    mean = masked_mean(scores[xp.argmax(constant)], weights[:, None], axis=0)
    scores = xp.concatenate([scores, xp.broadcast_to(mean, (1, *scores.shape[1:]))])
    priors = pad(xp.stack([constant, counts]), 2, len(scores), fill=MEAN_COUNT)
    shares, offsets, losses = stacking.fit(priors, stacking.HeldOut(scores, y, weights, aux), family)
    blends = xp.tensordot(shares, scores, 1) + offsets[:, None]
    offsets = offsets + xp.stack([family.shift(aux, each, y, weights) for each in blends])
    return stacking.Stack(shares[:, :-1], offsets + shares[:, -1:] * mean, losses)


def choose(
    stacks: stacking.Stack, weights: Array, subjects: Array, count: int, forced: Array
) -> tuple[stacking.Stack, Array]:
    """The stack to use, and whether varying slopes gained clearly. With `forced` they are used in any case."""
    found = clear_gain(weights * (stacks.losses[0] - stacks.losses[1]), subjects, weights > 0, count)
    return take(stacks, 1 * (found | forced)), found


def blend(anchor_weights: Array, trained: Tree, shares: Array, offset: Array, size: int) -> Tree:
    """The φ of the mean over folds and candidates. `shares` is (candidates, outputs); `size` counts the predictors."""
    xp, (_, stages, outputs, columns) = namespace(anchor_weights, shares), anchor_weights.shape
    weights = xp.einsum("co,fcop->op", shares[:stages], anchor_weights) / FOLDS
    if trained is None:
        none = xp.zeros((FOLDS, 0, 1, columns))
        layer = {"kernel": none[..., size:], "bias": none[..., 0], "readout": none[..., :0]}
        varying = {"encoder": {"e0": layer}, "archetypes": xp.zeros((FOLDS, 0, 1, outputs, size))}
    else:
        level, whole = xp.split(shares[stages:], 2)
        own = xp.concatenate([trained["population"], trained["effects"]], axis=-1)
        weights = weights + xp.einsum("co,fcop->op", level + whole, own) / FOLDS
        archetypes = (
            trained["archetypes"] * whole[:, None, :, None] + _level(trained)["archetypes"] * level[:, None, :, None]
        )
        varying = {"encoder": trained["encoder"], "archetypes": archetypes / FOLDS}
    # The folds' own populations are never used, and their differences would show who was in which.
    return varying | {
        "population": weights[:, :size] + pad(offset[:, None], outputs, size),
        "effects": weights[:, size:],
    }


def _level(model: Tree) -> Tree:
    """With archetypes that move the intercept alone."""
    return model | {"archetypes": model["archetypes"] * (np.arange(model["archetypes"].shape[-1]) == 0)}


def spared(weights: Array, shares: Array, x: Array, subjects: Array) -> Array:
    """What a blend's share of the mean took from the population's `weights` (outputs, 1 + predictors) without cause.

    That share answers to the noise between subjects. A slope is safe as far as its predictor varies within them.
    """
    xp = namespace(weights, shares, x, subjects)
    sizes = segment_sum(xp.ones(len(x)), subjects, len(x))
    within = x - (segment_sum(x, subjects, len(x)) / sizes.clip(1)[:, None])[subjects]
    share = (within**2).sum(axis=0) / (len(x) - (sizes > 0).sum()).clip(1) / (x.var(axis=0) + 1e-9)
    return weights * share.clip(0, 1) * (1 - shares.sum(axis=0)).clip(0)[:, None]
