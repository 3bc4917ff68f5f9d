"""Several outcomes side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace
from ctlmeta.core.families.categorical import Bernoulli
from ctlmeta.core.families.family import Aux, Family
from ctlmeta.core.families.gaussian import Gaussian
from ctlmeta.core.losses import masked_mean


class Head(NamedTuple):
    """One outcome's family, and its place among the score columns and among the columns of `y`."""

    family: Family
    start: int = 0
    y_start: int = 0

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.family.width)

    @property
    def y_columns(self) -> slice:
        return slice(self.y_start, self.y_start + self.family.columns)


Heads = tuple[Head, ...]


class Units(NamedTuple):
    """What turns a score into the outcome's own units. Each is (outputs,); only a scaled family has any."""

    center: Array
    scale: Array


def heads_of(families: Sequence[Family]) -> Heads:
    starts, y_starts = np.cumsum([[0, 0], *([each.width, each.columns] for each in families)], axis=0).T.tolist()
    return tuple(map(Head, families, starts, y_starts, strict=False))


def owners(heads: Heads) -> np.ndarray:
    """The head of each score column."""
    return np.repeat(np.arange(len(heads)), [head.family.width for head in heads])


def plan_outcomes(y: Array, families: Sequence[Family] | None) -> Heads:
    """Without `families`, each column is an outcome: yes or no if it has only 0 and 1, and otherwise a number."""
    y = np.asarray(y, float).reshape(len(y), -1)
    known = [column[~np.isnan(column)] for column in y.T]
    heads = heads_of(families or [Bernoulli() if set(np.unique(each)) == {0, 1} else Gaussian() for each in known])
    if heads[-1].y_columns.stop != y.shape[1]:
        raise ValueError(f"y has {y.shape[1]} columns, but the families take {heads[-1].y_columns.stop}.")
    for head in heads:
        own = y[:, head.y_columns]
        head.family.check(own[~np.isnan(own).any(axis=1)])
    return heads


def outcome_rows(heads: Heads, y: Array, weights: Array, standardize: bool = False) -> tuple[Array, Array, Units]:
    """`y` with zero where it has no weight; weights (rows, heads), zero where it is NaN; and its units."""
    xp, y = namespace(y, weights), 1.0 * y.reshape(len(y), -1)
    weights = xp.ones((len(y), len(heads))) * (1.0 if weights is None else weights.reshape(len(y), -1))
    weights = weights * xp.stack([~xp.isnan(y[:, head.y_columns]).any(axis=1) for head in heads], axis=1)
    each = []
    for number, head in enumerate(heads):
        counted, center, scale = weights[:, number, None], xp.zeros(head.family.width), xp.ones(head.family.width)
        own = xp.where(counted > 0, y[:, head.y_columns], 0.0)
        if standardize and head.family.scaled:
            center = masked_mean(own, counted, axis=0)
            spread = xp.sqrt(masked_mean((own - center) ** 2, counted, axis=0))
            scale = xp.where(spread > 0, spread, 1.0)
            own = (own - center) / scale * (counted > 0)
        each.append((own, center, scale))
    y, center, scale = (xp.concatenate(parts, axis=-1) for parts in zip(*each, strict=True))
    return y, weights, Units(center, scale)


def start_aux(heads: Heads, y: Array, weights: Array) -> tuple[Aux, ...]:
    return tuple(head.family.start(y[:, head.y_columns], weights[:, n]) for n, head in enumerate(heads))


def following(heads: Heads, aux: Sequence[Aux], scores: Array, y: Array, weights: Array) -> tuple[Aux, ...]:
    """With each baseline hazard and set of cut points moved toward the scores."""
    return tuple(
        head.family.update(own, scores[:, head.columns], y[:, head.y_columns], counted, 0.0)
        if head.family.latent
        else own
        for head, own, counted in zip(heads, aux, weights.T, strict=True)
    )


def usual_score(family: Family, y: Array, weights: Array) -> Array:
    """The family's origin, (width,), which for classes moves to their shares of the rows."""
    return family.link({}, weights @ y / weights.sum().clip(1e-9)) if family.shares else family.origin(y, weights)


def origins(heads: Heads, y: Array, weights: Array) -> Array:
    """The scores toward which a penalty on the whole model shrinks, (outputs,)."""
    parts = [usual_score(head.family, y[:, head.y_columns], weights[:, n]) for n, head in enumerate(heads)]
    return namespace(parts).concatenate(parts)


def row_losses(heads: Heads, aux: Sequence[Aux], scores: Array, y: Array) -> Array:
    """Of scores (..., rows, outputs), as (..., rows, heads)."""
    each = zip(heads, aux, strict=True)
    losses = [head.family.loss(own, scores[..., head.columns], y[:, head.y_columns]) for head, own in each]
    return namespace(losses).stack(losses, axis=-1)


def derivatives(heads: Heads, aux: Sequence[Aux], scores: Array, y: Array) -> tuple[Array, Array]:
    """The losses' gradients and curvatures, both shaped like the scores."""
    each = zip(heads, aux, strict=True)
    parts = [head.family.derivatives(own, scores[..., head.columns], y[:, head.y_columns]) for head, own in each]
    gradient, bend = (namespace(own).concatenate(own, axis=-1) for own in zip(*parts, strict=True))
    return gradient, bend


def responses(heads: Heads, y: Array, weights: Array) -> Array:
    """The outcomes on the scale of their means, (rows, outputs), before any fit."""
    each = zip(heads, start_aux(heads, y, weights), weights.T, strict=True)
    parts = [head.family.response(own, y[:, head.y_columns], counted) for head, own, counted in each]
    return namespace(parts).concatenate(parts, axis=1)


def means(heads: Heads, aux: Sequence[Aux], scores: Array) -> Array:
    """Shaped like the scores."""
    parts = [head.family.mean(own, scores[:, head.columns]) for head, own in zip(heads, aux, strict=True)]
    return namespace(parts).concatenate(parts, axis=1)


def latent(heads: Heads) -> np.ndarray:
    """For each score column, whether it is of a time or a scale."""
    return np.array([head.family.latent for head in heads])[owners(heads)]


def strata(heads: Heads, y: Array, weights: Array) -> Array:
    """Of the first outcome with classes, else the first that is no plain number. Rows that lack it are a stratum."""
    number = min(range(len(heads)), key=lambda n: (not heads[n].family.shares, heads[n].family.scaled))
    own = heads[number].family.strata(y[:, heads[number].y_columns])
    return namespace(own, weights).where(weights[:, number] > 0, own, own.min() - 10)
