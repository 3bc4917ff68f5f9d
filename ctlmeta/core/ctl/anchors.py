"""The population models that anchor the default CTL ensemble."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, is_traced, namespace, pad, padded_rows, take
from ctlmeta.core.backend import tree_map
from ctlmeta.core.ctl.basis import Singles
from ctlmeta.core.ctl.bends import Lines
from ctlmeta.core.ctl.objective import Anchor
from ctlmeta.core.families import Heads
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.linear import regressions, ridge


class Anchors(NamedTuple):
    fits: Anchor  # leaves lead with (folds, stages)
    unsure: Array  # like the weights: the variance of the log of their prior's variance


def fit_anchors(
    read: Callable[[Array], Array],
    order: Array,
    outcomes: tuple[Array, ...],
    heads: Heads,
    stages: tuple[ridge.Prior, ...],
    singles: Singles,
    lines: Lines,
) -> Anchors:
    """Every stage of every outcome, in each fold.

    `read` gives the design of some rows. `outcomes` are y, its weights and the folds, in this `order`.
    """
    (y, weights, fold), size = outcomes, 1 + singles.basis.size
    xp, columns = namespace(outcomes, stages), stages[0].scale.shape[1]
    usable = pad(xp.concatenate([xp.ones((FOLDS, 1)), singles.usable(size)], axis=1), FOLDS, columns, fill=1)
    # Empty slots come last, and get no weight. Where their number is known, the solver is spared them.
    live = np.ones(columns, bool) if is_traced(usable) else usable.any(axis=0)
    shape = regressions.padded_shape(len(order), int(live.sum()))
    design = padded_rows(lambda rows: lines.leaned(read(rows)[:, live], live[:size].sum(), size), order, *shape)
    parts, aux = [], []
    for number, (head, own) in enumerate(zip(heads, stages, strict=True)):
        kept = own if live.all() else _among(own, live)
        jobs = [regressions.Job(0, n, kept._replace(scale=kept.scale * usable[n, live])) for n in range(FOLDS)]
        given = regressions.Rows(design, y[None, :, head.y_columns], weights[None, :, number], fold)
        fit = regressions.fit_ridges(given, head.family, jobs)
        fit = fit.by_column(lambda part: part[..., np.cumsum(live) - 1] * live)
        parts.append(as_anchors(fit, own.mean, lines, size))
        aux.append(fit.aux)
    found = tree_map(lambda *leaves: xp.concatenate(leaves, axis=2), *parts)
    return found._replace(fits=found.fits._replace(aux=tuple(aux)))


def as_anchors(fit: ridge.Fit, mean: Array, lines: Lines, size: int) -> Anchors:
    """The curves get what the lines' weights put on them."""
    variance, unsure = (each[:, :, None] + 0 * fit.weights for each in (fit.variance, fit.unsure))
    leaned = lines.curve_weights(fit.weights, size)
    return Anchors(Anchor(fit.weights + leaned, mean + leaned, variance, fit.freedom, ()), unsure)


def _among(stages: ridge.Prior, live: np.ndarray) -> ridge.Prior:
    kept = take(stages, (..., live))
    return kept._replace(group=np.array([np.unique(each, return_inverse=True)[1] for each in kept.group]))


def at_stage(anchors: Anchors, stage: int) -> Anchor:
    return take(anchors.fits, (slice(None), stage))
