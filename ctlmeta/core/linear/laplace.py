"""The errors of a penalised regression's weights, by Laplace's approximation, and as a sandwich where rows cluster.

Errors are kept as a root: a matrix R, (rank, columns), whose RᵀR is their covariance. Any sum of the weights then has
the errors R times its multipliers, and so contrasts, risks and benefits need nothing of their own.
"""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, inverse_root, namespace, root_of, segment_sum
from ctlmeta.core.families import Aux, Family
from ctlmeta.core.hashing import Draws
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.regressions import DRAWS, posterior_root

_STUDENT = 2.4  # (t / z)² ≈ 1 + this / degrees of freedom, at the 95% level


class Likelihood(NamedTuple):
    """Of one score column, near a fit."""

    gradient: Array  # (rows,), weighted
    bend: Array
    coupling: Array = None  # (rows, parameters), of a latent family

    @classmethod
    def of(cls, family: Family, aux: Aux, scores: Array, y: Array, weights: Array) -> list[Likelihood]:
        gradient, bend = family.derivatives(aux, scores, y)
        coupling = family.coupling(aux, scores, y, weights) if family.latent else None
        return [cls(weights * own, weights * curved, coupling) for own, curved in zip(gradient.T, bend.T, strict=True)]

    def curvature(self, design: Array) -> Array:
        """In the weights, with a latent family's own parameters following them."""
        if self.coupling is None:
            return ridge.gram(design, self.bend)
        return ridge.gram(design, self.bend) - (coupled := self.coupling.T @ design).T @ coupled


def error_root(
    design: Array,
    likelihood: Likelihood,
    variance: Array,
    subjects: Array = None,
    doubt: Array = 0.0,
    share: Array = 1.0,
) -> Array:
    """A root of S (M + Λ) S, where S is the posterior covariance and Λ the prior's precision.

    M is the likelihood's curvature, which leaves S itself; or, with `subjects`, the sum of squares of their gradients.
    `doubt` is each column's extra share of Λ, for a prior that is itself unsure. The rows are this `share` of all.
    """
    xp, latent = namespace(design, likelihood, variance), likelihood.coupling is not None
    coupled = likelihood.coupling.T @ design if latent else None
    spread = xp.sqrt(variance * ~((np.arange(len(variance)) == 0) & latent))
    middle = likelihood.curvature(design) * (spread[:, None] * spread) / share
    inverse = inverse_root(middle)
    if subjects is not None:
        rows = (design - ridge.surest(coupled) if latent else design) * spread * likelihood.gradient[:, None]
        sums = segment_sum(rows, subjects, len(subjects))
        count = (segment_sum(likelihood.bend, subjects, len(subjects)) > 0).sum().clip(2)
        middle = sums.T @ sums / share**2 * (1 + _STUDENT / (count - 1))
    root = root_of(middle + xp.diag(doubt + 0 * spread)) @ inverse.T @ inverse * spread
    return ridge.centred(root, coupled) if latent else root


def sketch(draws: Draws, root: Array, exact: Array) -> Array:
    """A root of low rank, which no longer shows the rows' cross-products. It is exact in the columns `exact` only.

    `root` is (outputs, rank, columns).
    """
    xp, noise = namespace(draws, root), draws.normal(DRAWS, root.shape[1])
    if not len(exact):
        return posterior_root(noise @ root)
    span = xp.linalg.qr(root[..., exact])[0]
    kept = span.swapaxes(1, 2) @ root
    return xp.concatenate([kept, posterior_root(noise @ root - noise @ span @ kept)], axis=1)
