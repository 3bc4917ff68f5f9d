"""The priors of the population models that anchor the default CTL ensemble."""

from typing import NamedTuple

import numpy as np

from ctlmeta.core import ridge
from ctlmeta.core.losses import Head
from ctlmeta.data.targets import Target
from ctlmeta.estimators.ctl.contexts import Contexts
from ctlmeta.estimators.ctl.features import CURVE, FLAG, LINE, SCORE, Layout
from ctlmeta.estimators.ctl.wide import Basis
from ctlmeta.estimators.regressions import prior, score_variance

SPARSE_STAGE = 2
# Prior counts in the blend: ridge, a penalty for each kind of column, one for each column, and for an
# upstream model of the same outcome: that model nearly unchanged, and recalibrated.
STAGE_COUNTS = np.array([1.0, 0.5, 1.0, 3.0, 1.5])
_PREDICTOR, _UPSTREAM = 10, 20  # more kinds of column; each upstream modality is its own


class Design(NamedTuple):
    """The columns are the constant, the predictors' basis, and the context features."""

    basis: Basis
    layout: Layout
    power: np.ndarray  # the variance of each basis column


def upstream_centre(target: Target, contexts: Contexts, design: Design) -> np.ndarray | None:
    """The weights (outputs, columns) that reproduce the mean of the upstream predictions of this target."""
    first = 1 + design.basis.size + np.flatnonzero(design.layout.kind == SCORE)
    centres = []
    for index, modality in enumerate(contexts.modalities):
        columns = modality.upstream.matches(target) if modality.upstream else []
        if columns and (scaling := modality.score_scaling) and max(columns) < modality.score_count and target.scale:
            centre = np.zeros((target.width, 1 + design.basis.size + len(design.layout.kind)))
            centre[:, 0] = (scaling.center[columns] - target.center) / target.scale
            centre[range(target.width), first[contexts.score_owner == index][columns]] = (
                scaling.scale[columns] / target.scale
            )
            centres.append(centre)
    return np.mean(centres, axis=0) if centres else None


def stages(design: Design, head: Head, fold: int, centre: np.ndarray | None) -> list[ridge.Prior]:
    basis, layout, unit = design.basis, design.layout, score_variance(head)
    kind = np.where(layout.upstream, _UPSTREAM + layout.modality, layout.kind)
    kind = np.concatenate([[-1], np.full(basis.size, _PREDICTOR), kind])
    usable = np.concatenate([[True], basis.usable(fold), np.ones(len(layout.kind), bool)])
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
    if centre is not None:
        slope = (centre**2).sum(axis=0) * (kind == SCORE) / unit
        # An upstream model whose predictions hardly vary leaves the whole job to the local weights.
        left = np.exp(-slope.sum() / 0.01)
        strength = np.where(kind == SCORE, ridge.FIXED, 2.0)
        shared = np.where(linear, LINE, kind)
        result += [
            prior(
                scales(0.02 * slope + (0.004 + 0.2 * left) * even, 0.01 * unit + left), shared, strength, mean=centre
            ),
            prior(scales(0.2 * slope + (0.02 + 0.2 * left) * even), shared, strength, mean=centre),
        ]
    return result
